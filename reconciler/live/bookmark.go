package live

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// BookmarkFile is a [reconciler.Bookmarks] in the state folder.
type BookmarkFile string

// BookmarksOf returns that of a cluster.
func BookmarksOf(settings config.Settings, cluster string) BookmarkFile {
	return BookmarkFile(filepath.Join(settings.StateDir, "progress", cluster+".json"))
}

// Read returns the zero bookmark if the file is missing or damaged.
func (f BookmarkFile) Read() fsm.Bookmark {
	var bookmark fsm.Bookmark
	if text, err := os.ReadFile(string(f)); err != nil || json.Unmarshal(text, &bookmark) != nil {
		return fsm.Bookmark{}
	}
	return bookmark
}

// Write leaves the last bookmark in place if it fails. A disk that cannot take this cannot take the log, which says so.
func (f BookmarkFile) Write(bookmark fsm.Bookmark) {
	path := string(f)
	if text, err := json.Marshal(bookmark); err == nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil && os.WriteFile(path+".new", text, 0o600) == nil {
		_ = os.Rename(path+".new", path)
	}
}
