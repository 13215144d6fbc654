package artifact

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// unpack writes the wanted regular files of a .tar.gz into dir, and returns
// their sums. Only a wanted name ever becomes a path, so an archive cannot
// write anywhere else.
func unpack(ctx context.Context, archive string, wanted []string, dir string) (map[string]string, error) {
	file, err := os.Open(archive)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}

	sums := map[string]string{}
	for members := tar.NewReader(plain); ; {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		name := path.Base(header.Name)
		if header.Typeflag != tar.TypeReg || !slices.Contains(wanted, name) {
			continue
		}
		if _, repeated := sums[name]; repeated {
			return nil, fmt.Errorf("it holds two files named %s; check that it is upstream's release", name)
		}
		if sums[name], err = save(filepath.Join(dir, name), members); err != nil {
			return nil, err
		}
	}
	for _, name := range wanted {
		if _, found := sums[name]; !found {
			return nil, fmt.Errorf("it holds no file named %s; check that it is upstream's release", name)
		}
	}
	return sums, nil
}
