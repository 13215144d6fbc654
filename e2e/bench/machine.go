package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"time"
)

func describeMachine(dir string) (string, error) {
	sync, err := syncTime(dir)
	if err != nil {
		return "", err
	}
	model := runtime.GOARCH
	cpus, _ := os.ReadFile("/proc/cpuinfo") // Without it, the architecture will do.
	if found := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(cpus); found != nil {
		model = string(found[1])
	}
	return fmt.Sprintf("%d cores of %s; a sync of the disk takes %.2f ms; %s", runtime.NumCPU(), model, 1000*sync.Seconds(), runtime.Version()), nil
}

// syncTime returns how long it takes to add 4 KiB to a file for good.
func syncTime(dir string) (time.Duration, error) {
	file, err := os.Create(filepath.Join(dir, "sync"))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	times := make([]time.Duration, 200)
	for i := range times {
		began := time.Now()
		if _, err := file.Write(make([]byte, 4096)); err != nil {
			return 0, err
		}
		if err := file.Sync(); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	return median(times), nil
}
