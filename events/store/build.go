package store

import (
	"io"
	"os"
	"regexp"
	"runtime"
	"sync"
)

// thisBuild tells the running program from every other build of it. It is empty if the program cannot be read.
var thisBuild = sync.OnceValue(func() string {
	// On Linux this is the program that runs, even if an upgrade has since replaced its file.
	path := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		path, _ = os.Executable() // Opening it fails then.
	}
	program, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer program.Close()
	return identifyBuild(program)
})

// goBuildID is what Go's linker puts near the start of a program. It ends in a hash of all the rest.
var goBuildID = regexp.MustCompile(`[\w-]{20}(/[\w-]{20}){3}`)

// identifyBuild reads all of a program only if that was linked without an id.
func identifyBuild(program io.Reader) string {
	content, err := io.ReadAll(io.LimitReader(program, 32<<10))
	if err == nil && !goBuildID.Match(content) {
		var rest []byte
		rest, err = io.ReadAll(program)
		content = append(content, rest...)
	}
	if err != nil {
		return ""
	}
	return digestOf(content)[:16]
}
