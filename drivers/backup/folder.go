package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// folder is a destination on this machine.
type folder string

// partialPattern is the name that a file has until it is whole.
var partialPattern = regexp.MustCompile(`^(.+)\.\d+\.partial$`)

func (f folder) String() string { return string(f) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) within(name string) destination { return folder(f.path(name)) }

// free returns how many bytes the folder's filesystem has left for a user other than root.
func (f folder) free() (int64, error) {
	existing, _ := f.nearest()
	var disk syscall.Statfs_t
	err := syscall.Statfs(string(existing), &disk)
	return int64(disk.Bavail * uint64(disk.Bsize)), f.explain("read", err)
}

func (f folder) put(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := f.create(); err != nil {
		return f.explain("make", err)
	}
	file, err := os.CreateTemp(string(f), name+".*.partial")
	if err != nil {
		return f.explain("write to", err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := write(folderFile{ctx, f, file}); err != nil {
		return err
	}
	// A network filesystem may report a full disk only now.
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return f.explain("write to", err)
	}
	if err := os.Rename(file.Name(), f.path(name)); err != nil {
		return f.explain("write to", err)
	}
	return f.explain("write to", f.sync())
}

// create makes the folder and its missing parents, so that they outlast a power cut.
func (f folder) create() error {
	existing, _ := f.nearest()
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	for made := f; made != existing && made != made.parent(); made = made.parent() {
		if err := made.parent().sync(); err != nil {
			return err
		}
	}
	return nil
}

func (f folder) parent() folder { return folder(filepath.Dir(string(f))) }

// nearest returns the folder itself if it exists, or else its nearest parent that does.
func (f folder) nearest() (folder, fs.FileInfo) {
	for {
		info, err := os.Stat(string(f))
		if err == nil || f == f.parent() {
			return f, info
		}
		f = f.parent()
	}
}

func (f folder) sync() error {
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	defer dir.Close()
	// Some network filesystems cannot sync a folder.
	if err := dir.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func (f folder) get(ctx context.Context, name string) (io.ReadCloser, error) {
	// Without the flag, opening a pipe would block for good.
	file, err := os.OpenFile(f.path(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, f.explain("read", err)
	}
	return folderFile{ctx, f, file}, nil
}

func (f folder) list(_ context.Context, prefix string) (objects []object, err error) {
	entries, err := os.ReadDir(string(f))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, f.explain("read", err)
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) || entry.IsDir() {
			continue
		}
		info, err := os.Stat(f.path(entry.Name()))
		if err != nil {
			info, err = entry.Info() // a broken link
		}
		if err == nil {
			objects = append(objects, object{entry.Name(), info.Size(), info.ModTime()})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, f.explain("read", err)
		}
	}
	return objects, nil
}

func (f folder) remove(_ context.Context, name string) error {
	err := os.Remove(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = f.sync() // or a power cut could bring back a manifest without its archive
	}
	return f.explain("remove from", err)
}

func (f folder) sweep(ctx context.Context, prefix string, stale func(object) bool) error {
	files, err := f.list(ctx, prefix)
	for _, file := range files {
		if match := partialPattern.FindStringSubmatch(file.name); match != nil && stale(object{name: match[1], modified: file.modified}) {
			if err := f.remove(ctx, file.name); err != nil {
				return err
			}
		}
	}
	return err
}

func (f folder) sharesFilesystem(other folder) bool {
	_, a := f.nearest()
	_, b := other.nearest()
	return a != nil && b != nil && a.Sys().(*syscall.Stat_t).Dev == b.Sys().(*syscall.Stat_t).Dev
}

// explain leaves out the names of temporary files, so that the same fault reads the same each time.
func (f folder) explain(verb string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	fix := "check its disk or mount"
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		fix = "free some space on its disk, or lower etcd.backup.keep"
	case errors.Is(err, syscall.EROFS):
		fix = "mount it for writing, and if reckon runs as a sandboxed service add it to ReadWritePaths"
	case errors.Is(err, fs.ErrPermission):
		fix = "give it to the user that reckon runs as"
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, fs.ErrExist):
		fix = "a file or a broken link is in its way, so move that or change etcd.backup.to"
	}
	return fmt.Errorf("cannot %s the backup folder %s: %w; %s", verb, f, err, fix)
}

// folderFile is a file that heeds a context and explains its errors.
type folderFile struct {
	ctx    context.Context
	folder folder
	file   *os.File
}

func (f folderFile) Write(p []byte) (int, error) {
	if err := context.Cause(f.ctx); err != nil {
		return 0, err
	}
	n, err := f.file.Write(p)
	return n, f.folder.explain("write to", err)
}

func (f folderFile) Read(p []byte) (int, error) {
	if err := context.Cause(f.ctx); err != nil {
		return 0, err
	}
	n, err := f.file.Read(p)
	if err == io.EOF {
		return n, err
	}
	return n, f.folder.explain("read", err)
}

func (f folderFile) Close() error { return f.file.Close() }
