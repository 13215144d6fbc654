package reconciler

import "github.com/reckon/reckon/fsm"

// Bookmarks keeps one [fsm.Bookmark] from one process to the next. Losing it is no error: the log has an earlier one.
type Bookmarks interface {
	Read() fsm.Bookmark
	Write(fsm.Bookmark)
}

func (t *epoch) recallBookmark() {
	if t.options.Bookmarks != nil {
		t.bookmark = t.options.Bookmarks.Read()
		t.Recall(t.bookmark)
	}
}

func (t *epoch) leaveBookmark() {
	if present := t.Bookmark(); t.options.Bookmarks != nil && t.Etcd.Formed() && present != t.bookmark {
		t.bookmark = present
		t.options.Bookmarks.Write(present)
	}
}
