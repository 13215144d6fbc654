package reconciler

import (
	"context"
	"errors"

	"github.com/reckon/reckon/fsm"
)

// Parcel is a folded log on its way to another process of this build. It holds specs unsealed, so it is never stored.
type Parcel struct {
	Cluster    string
	Checkpoint []byte
	// Blobs are those that the state refers to, by their digests.
	Blobs map[string][]byte
}

// NewParcel folds a log.
func NewParcel(ctx context.Context, cluster string, log LogReader) (p Parcel, err error) {
	p = Parcel{Cluster: cluster, Blobs: map[string][]byte{}}
	f := newFold(ctx, cluster, log)
	if err = f.run(nil); err == nil {
		p.Checkpoint, err = f.Checkpoint()
	}
	if err != nil {
		return p, err
	}
	// To open it once is the way to learn which blobs that takes.
	return p, newFold(ctx, cluster, parcelLog{log, p.Blobs}).Resume(p.Checkpoint)
}

// Open returns the state.
func (p Parcel) Open() (*fsm.State, error) {
	f := newFold(context.Background(), p.Cluster, parcelLog{blobs: p.Blobs})
	err := f.Resume(p.Checkpoint)
	return f.State, err
}

// parcelLog takes the blobs that it lacks from a log, if it has one.
type parcelLog struct {
	LogReader
	blobs map[string][]byte
}

func (l parcelLog) Blob(ctx context.Context, digest string) (_ []byte, err error) {
	if _, has := l.blobs[digest]; !has {
		if l.LogReader == nil {
			return nil, errors.New("the parcel lacks the blob " + digest)
		}
		l.blobs[digest], err = l.LogReader.Blob(ctx, digest)
	}
	return l.blobs[digest], err
}
