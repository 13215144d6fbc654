package backup

import (
	"context"
	"errors"
	"io"

	"filippo.io/age"

	"github.com/reckon/reckon/config"
)

var ErrNotFound = errors.New("no such backup")

type Shelf struct{}

func Open(spec *config.Cluster, defaultFolder string) (*Shelf, error) { return &Shelf{}, nil }
func (s *Shelf) String() string                                       { return "" }
func (s *Shelf) Beside(folder string) bool                            { return false }
func (s *Shelf) Check(ctx context.Context) error                      { return errors.ErrUnsupported }
func (s *Shelf) Put(ctx context.Context, key *age.X25519Identity, m Manifest, log io.ReadSeeker, snapshot io.Reader) (Manifest, error) {
	return m, errors.ErrUnsupported
}
func (s *Shelf) List(ctx context.Context) ([]Manifest, error) { return nil, errors.ErrUnsupported }
func (s *Shelf) Get(ctx context.Context, id string) (io.ReadCloser, error) {
	return nil, errors.ErrUnsupported
}
func (s *Shelf) Prune(ctx context.Context, log string, keep int) (removed []string, err error) {
	return nil, errors.ErrUnsupported
}
func IsArchive(head []byte) bool { return false }
func Unpack(archive io.Reader, key *age.X25519Identity, log, snapshot io.Writer) (Manifest, error) {
	return Manifest{}, errors.ErrUnsupported
}

type Snapshot struct {
	Revision int64
	Keys     int
	Members  []uint64
	Version  config.Version
	Size     int64
	SHA256   string
}

func Inspect(path string) (Snapshot, error) { return Snapshot{}, errors.ErrUnsupported }
