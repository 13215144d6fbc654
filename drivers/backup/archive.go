package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"

	"filippo.io/age"
	"github.com/klauspost/compress/gzip"

	"github.com/reckon/reckon/config"
)

// The files of an archive, in their order.
const (
	manifestFile = "manifest.json"
	logFile      = "log.jsonl"
	snapshotFile = "snapshot.db"
)

const ageMagic = "age-encryption.org/"

// The errors of [Unpack] for an archive that it cannot use.
var (
	ErrNotBackup = errors.New("this is not a backup of reckon's; name a file that ends in " + archiveSuffix)
	ErrWrongKey  = errors.New("the backup was encrypted to other keys; give a recipient's private key with --backup-key, or the key file that was in use then with --key-file")
	ErrDamaged   = errors.New("the backup is damaged; copy it again, or use another")
	// The last 64 KiB are authenticated as one, so a cut and a flaw in them look alike.
	ErrCutShort = errors.New("the backup is cut short, or damaged at its end; copy it again, or use another")
)

// IsLost reports whether the error of opening a stored backup means that it is gone or damaged, so that trying again will not help.
func IsLost(err error) bool {
	return slices.ContainsFunc([]error{ErrNotFound, ErrNotBackup, ErrDamaged, ErrCutShort, errNotSnapshot}, func(flaw error) bool { return errors.Is(err, flaw) })
}

// IsArchive reports whether a file that starts with head, of 32 bytes or more, is encrypted as a backup is.
func IsArchive(head []byte) bool { return bytes.HasPrefix(head, []byte(ageMagic)) }

// pack fails, short of ending the archive, if the log or the snapshot is not as m says.
func pack(archive io.Writer, to []age.Recipient, m Manifest, log, snapshot io.Reader) error {
	manifest, err := m.encode()
	if err != nil {
		return err
	}
	encrypted, err := age.Encrypt(archive, to...)
	if err != nil {
		return err
	}
	compressed, err := gzip.NewWriterLevel(encrypted, gzip.BestSpeed)
	if err != nil {
		return err
	}
	files := tar.NewWriter(compressed)
	for _, file := range []struct {
		name    string
		content io.Reader
		size    int64
		sum     string
	}{
		{manifestFile, bytes.NewReader(manifest), int64(len(manifest)), config.Digest(manifest)},
		{logFile, log, m.LogSize, m.LogSHA256},
		{snapshotFile, snapshot, m.SnapshotSize, m.SnapshotSHA256},
	} {
		if err := files.WriteHeader(&tar.Header{Name: file.name, Size: file.size, Mode: 0o600, ModTime: m.Taken}); err != nil {
			return err
		}
		source := &watchedReader{Reader: file.content}
		size, sum, err := copyAndSum(files, source)
		switch {
		case source.err != nil:
			return fmt.Errorf("read %s: %w", file.name, source.err)
		case errors.Is(err, tar.ErrWriteTooLong):
			return fmt.Errorf("%s goes on after its %d bytes; take the backup again", file.name, file.size)
		case err != nil:
			return err
		case size != file.size:
			return fmt.Errorf("%s ended after %d of its %d bytes; take the backup again", file.name, size, file.size)
		case sum != file.sum:
			return fmt.Errorf("%s changed on its way, so that its SHA-256 is %s and not %s; take the backup again", file.name, sum, file.sum)
		}
	}
	for _, layer := range []io.Closer{files, compressed, encrypted} {
		if err := layer.Close(); err != nil {
			return err
		}
	}
	return nil
}

// Unpack decrypts an archive into log and snapshot, and checks their digests.
// After an error, what it has written is not to be used. A file from [Keep]
// holds only a snapshot, and gives the zero manifest.
func Unpack(archive io.Reader, log, snapshot io.Writer, keys ...age.Identity) (Manifest, error) {
	source := &watchedReader{Reader: archive}
	logOut, snapshotOut := &watchedWriter{Writer: log}, &watchedWriter{Writer: snapshot}
	plain, err := decrypt(source, keys)
	var m Manifest
	if err == nil {
		m, err = extract(plain, logOut, snapshotOut)
	}
	// The layers pass on each other's errors, so the outermost one that failed has the cause.
	switch {
	case err == nil:
		return m, nil
	case source.err != nil:
		err = fmt.Errorf("read the backup: %w", source.err)
	case logOut.err != nil:
		err = fmt.Errorf("write the backup's log: %w", logOut.err)
	case snapshotOut.err != nil:
		err = fmt.Errorf("write the backup's snapshot: %w", snapshotOut.err)
	case plain != nil && plain.err != nil:
		err = source.flaw()
	}
	return Manifest{}, err
}

func decrypt(source *watchedReader, keys []age.Identity) (*watchedReader, error) {
	head := make([]byte, len(ageMagic))
	n, _ := io.ReadFull(source, head) // source remembers the error
	if !bytes.HasPrefix([]byte(ageMagic), head[:n]) {
		return nil, ErrNotBackup
	}
	plain, err := age.Decrypt(io.MultiReader(bytes.NewReader(head[:n]), source), keys...)
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return nil, ErrWrongKey
	} else if err != nil {
		return nil, source.flaw()
	}
	return &watchedReader{Reader: plain}, nil
}

func extract(plain io.Reader, log, snapshot io.Writer) (Manifest, error) {
	content := bufio.NewReader(plain)
	if head, _ := content.Peek(sectorSize); hasBoltMagic(bytes.NewReader(head)) {
		_, err := content.WriteTo(snapshot)
		return Manifest{}, err
	}
	decompressed, err := gzip.NewReader(content)
	if err != nil {
		return Manifest{}, ErrNotBackup
	}
	files := tar.NewReader(decompressed)
	if header, err := files.Next(); err != nil || header.Name != manifestFile {
		return Manifest{}, ErrNotBackup
	}
	m, err := readManifest(files)
	if errors.Is(err, ErrNewerFormat) {
		return Manifest{}, err
	} else if err != nil {
		return Manifest{}, ErrNotBackup
	}
	if !extractNext(files, log, logFile, m.LogSize, m.LogSHA256) || !extractNext(files, snapshot, snapshotFile, m.SnapshotSize, m.SnapshotSHA256) {
		return Manifest{}, ErrDamaged
	}
	// gzip and age check their ends only when they are read that far.
	if _, err := io.Copy(io.Discard, decompressed); err != nil {
		return Manifest{}, ErrDamaged
	}
	return m, nil
}

// extractNext reports whether the next file was copied, and is as described.
func extractNext(files *tar.Reader, to io.Writer, name string, size int64, sum string) bool {
	if header, err := files.Next(); err != nil || header.Name != name || header.Size != size {
		return false
	}
	_, got, err := copyAndSum(to, files)
	return err == nil && got == sum
}

func copyAndSum(to io.Writer, from io.Reader) (size int64, sum string, err error) {
	hash := sha256.New()
	size, err = io.Copy(io.MultiWriter(to, hash), from)
	return size, hex.EncodeToString(hash.Sum(nil)), err
}

// watchedReader remembers how its reader ended.
type watchedReader struct {
	io.Reader
	ended bool
	err   error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err == io.EOF {
		r.ended = true
	} else if err != nil {
		r.err = err
	}
	return n, err
}

// flaw says what is wrong with an archive that failed to decrypt at this point.
func (r *watchedReader) flaw() error {
	if r.ended {
		return ErrCutShort
	}
	return ErrDamaged
}

// watchedWriter remembers how much its writer took, and how it failed.
type watchedWriter struct {
	io.Writer
	size int64
	err  error
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.size += int64(n)
	if err != nil {
		w.err = err
	}
	return n, err
}
