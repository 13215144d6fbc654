package reconciler

import "github.com/reckon/reckon/fsm"

// Bookmarks keeps one [fsm.Bookmark] from one process to the next. Losing it is no error: the log has an earlier one.
type Bookmarks interface {
	Read() fsm.Bookmark
	Write(fsm.Bookmark)
}

func (e *epoch) recallBookmark() {
	if e.options.Bookmarks != nil {
		e.bookmark = e.options.Bookmarks.Read()
		e.Recall(e.bookmark)
	}
}

func (e *epoch) leaveBookmark() {
	if present := e.Bookmark(); e.options.Bookmarks != nil && e.Etcd.Formed() && present != e.bookmark {
		e.bookmark = present
		e.options.Bookmarks.Write(present)
	}
}
