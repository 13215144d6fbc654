package daemon

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// endings is how a watched file, and those that it names, ended when they were
// last valid. It is kept in the state folder, since a crash that cuts a file may end the daemon too.
type endings struct {
	Files map[string]config.Ending `json:"files"`
	// Cut are those that had a final line break, and may have been cut in a line since.
	Cut []string `json:"cut,omitempty"`
	// Spec is what they described, and Held says that this was held.
	Spec fsm.Digest `json:"spec"`
	Held bool       `json:"held,omitempty"`
}

// next returns the record of a new reading, given the current spec.
func (last endings) next(files map[string]config.Ending, spec, current fsm.Digest) endings {
	next := endings{Files: files, Spec: spec}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		was, known := last.Files[path]
		sameLine := was.Line == files[path].Line
		// A file is no longer suspect once it was approved, or an edit has left the last line alone.
		suspect := slices.Contains(last.Cut, path) && (last.Spec != current || !last.Held && (!sameLine || spec == last.Spec))
		// An editor that strips the final line break leaves the last line whole.
		if known && files[path].MidLine && (suspect || !was.MidLine && !sameLine) {
			next.Cut = append(next.Cut, path)
		}
	}
	return next
}

func endingsPath(stateDir, file string) string {
	return filepath.Join(stateDir, "endings", config.Digest([]byte(file))[:16]+".json")
}

// readEndings returns the zero value where there is no record. A cut is then judged by what the edit does.
func readEndings(stateDir, file string) (last endings) {
	if content, err := os.ReadFile(endingsPath(stateDir, file)); err != nil || json.Unmarshal(content, &last) != nil {
		return endings{}
	}
	return last
}

func (e endings) write(stateDir, file string) error {
	path := endingsPath(stateDir, file)
	content, err := json.Marshal(e)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, content, 0o600)
}
