package artifact

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// What an entry's folder holds.
const (
	archiveName  = "archive.tar.gz" // kept, so that members can be repaired offline
	manifestName = "manifest.json"
	membersName  = "members"
	stagingName  = "staging" // work in progress; removed by whoever next holds the lock
)

const lockPoll = 20 * time.Millisecond

// entry is one release's folder in the cache.
type entry struct {
	dir        string
	source     Source
	downloader downloader
	digests    *digests
}

// manifest holds the SHA-256 sums of an archive that passed its check and of
// what was unpacked from it. No file is believed without matching its sum, so
// a crash at any point costs at worst another download.
type manifest struct {
	Archive string            `json:"archive,omitempty"` // empty for a release that is its own member
	Members map[string]string `json:"members"`
}

func (e entry) fetch(ctx context.Context, mirror string, progress func(done, total int64)) (map[string]File, error) {
	if files, ok := e.intact(e.manifest()); ok {
		return files, nil
	}
	if err := os.MkdirAll(e.path(membersName), 0o700); err != nil {
		return nil, cacheError(err)
	}
	lock := flock.New(e.dir, flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return nil, cacheError(err)
	}
	defer lock.Close()

	// Another process may have done the work while this one waited.
	known := e.manifest()
	if files, ok := e.intact(known); ok {
		return files, nil
	}
	known, err := e.fill(ctx, known, mirror, progress)
	if err != nil {
		return nil, err
	}
	files, ok := e.intact(known)
	if !ok {
		return nil, fmt.Errorf("files in %s changed as soon as they were written; check its disk, and what else writes there", e.dir)
	}
	return files, nil
}

// fill puts the members in place.
func (e entry) fill(ctx context.Context, known manifest, mirror string, progress func(done, total int64)) (manifest, error) {
	staging := e.path(stagingName)
	if err := os.RemoveAll(staging); err != nil {
		return manifest{}, cacheError(err)
	}
	if err := os.MkdirAll(filepath.Join(staging, membersName), 0o700); err != nil {
		return manifest{}, cacheError(err)
	}
	defer os.RemoveAll(staging)

	stage := e.stageProgram
	if e.source.isArchive() {
		stage = e.stageArchive
	}
	known, staged, err := stage(ctx, known, mirror, progress)
	if err != nil {
		return manifest{}, err
	}

	encoded, err := json.Marshal(known)
	if err != nil {
		return manifest{}, fmt.Errorf("encode a manifest: %w", err)
	}
	if err := os.WriteFile(filepath.Join(staging, manifestName), encoded, 0o600); err != nil {
		return manifest{}, cacheError(err)
	}
	for _, name := range append(staged, manifestName) {
		if err := publish(filepath.Join(staging, name), e.path(name)); err != nil {
			return manifest{}, cacheError(err)
		}
	}
	return known, nil
}

// stageProgram downloads a release that is its own member, and names what it staged.
func (e entry) stageProgram(ctx context.Context, known manifest, mirror string, progress func(done, total int64)) (manifest, []string, error) {
	name := e.source.Members[0]
	member := filepath.Join(membersName, name)
	sum, err := e.downloader.release(ctx, e.source, mirror, filepath.Join(e.path(stagingName), member), progress)
	if err != nil {
		return manifest{}, nil, err
	}
	known.Members[name] = sum
	return known, []string{member}, nil
}

// stageArchive unpacks the members, downloading the archive if need be, and names what it staged.
func (e entry) stageArchive(ctx context.Context, known manifest, mirror string, progress func(done, total int64)) (manifest, []string, error) {
	var staged []string
	staging, archive := e.path(stagingName), e.path(archiveName)
	if file, err := e.digests.of(archive); err != nil || file.SHA256 != known.Archive {
		archive = filepath.Join(staging, archiveName)
		sum, err := e.downloader.release(ctx, e.source, mirror, archive, progress)
		if err != nil {
			return manifest{}, nil, err
		}
		known = manifest{Archive: sum, Members: map[string]string{}}
		staged = append(staged, archiveName)
	}

	sums, err := unpack(ctx, archive, e.source.Members, filepath.Join(staging, membersName))
	if err != nil {
		return manifest{}, nil, fmt.Errorf("unpack %s: %w", e.source.URL, err)
	}
	for name, sum := range sums {
		known.Members[name] = sum
		staged = append(staged, filepath.Join(membersName, name))
	}
	return known, staged, nil
}

// publish moves a file into place. It dates the file long ago, so that even a
// write within the same tick of the clock shows as a change.
func publish(staged, final string) error {
	if err := os.Chtimes(staged, time.Time{}, time.Unix(1, 0)); err != nil {
		return err
	}
	return os.Rename(staged, final)
}

// manifest returns an empty manifest in place of a missing or damaged one.
func (e entry) manifest() manifest {
	var known manifest
	content, err := os.ReadFile(e.path(manifestName))
	if err != nil || json.Unmarshal(content, &known) != nil || known.Members == nil {
		return manifest{Members: map[string]string{}}
	}
	return known
}

// intact returns the wanted members if each has the sum that the manifest gives.
func (e entry) intact(known manifest) (map[string]File, bool) {
	files := make(map[string]File, len(e.source.Members))
	for _, name := range e.source.Members {
		file, err := e.digests.of(filepath.Join(e.dir, membersName, name))
		if err != nil || file.SHA256 != known.Members[name] {
			return nil, false
		}
		files[name] = file
	}
	return files, true
}

func (e entry) path(name string) string { return filepath.Join(e.dir, name) }

func cacheError(err error) error {
	return fmt.Errorf("write to the download cache: %w; check its folder's permissions and free space", err)
}
