package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"filippo.io/age"
)

const (
	// A blob lies in chunks on the subjects DIGEST.0, DIGEST.1 and so on. Its
	// last chunk is the one shorter than chunkSize, and may be empty. Each is
	// sealed by itself, so that one writer can finish what another began.
	chunkSize   = 512 << 10
	maxBlobSize = 128 << 20
)

var digestPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func digestOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

func chunkName(digest string, index int) string { return digest + "." + strconv.Itoa(index) }

// PutBlob seals and stores up to 128 MiB, and returns their SHA-256 in hex.
// Content that is stored already takes no more room. It makes the key file as [Log.PutKey] does.
func (l *Log) PutBlob(ctx context.Context, content []byte) (digest string, err error) {
	if len(content) > maxBlobSize {
		return "", fmt.Errorf("cannot store %d bytes as one blob; the most is %d", len(content), maxBlobSize)
	}
	if err := l.sealPlainBlobs(ctx); err != nil {
		return "", err
	}
	identity, err := l.store.identityForWriting(ctx, l)
	if err != nil {
		return "", err
	}
	blob, err := sealBlob(identity, content)
	if err != nil {
		return "", err
	}
	return blob.Digest, l.blobs.putBlob(ctx, blob)
}

// Blob returns the content with that digest. Only stored blobs are referred
// to, so one that is missing gives a [*DamageError], as one that is altered does.
func (l *Log) Blob(ctx context.Context, digest string) ([]byte, error) {
	if !digestPattern.MatchString(digest) {
		return nil, fmt.Errorf("%q is not a SHA-256 digest in hex", digest)
	}
	blob, err := l.storedBlob(ctx, digest)
	if err != nil {
		return nil, err
	}
	return l.openBlob(blob)
}

func (l *Log) storedBlob(ctx context.Context, digest string) (blob storedBlob, err error) {
	err = l.withBlobs(ctx, func(blobs stream) error {
		blob, err = blobs.blob(ctx, digest)
		return err
	})
	return blob, err
}

func (l *Log) openBlob(blob storedBlob) ([]byte, error) {
	content, err := blob.open(withKeyFile(l.store.keyFileForBlobs()))
	if errors.Is(err, errBadSeal) {
		return nil, l.blobs.damage("blob %s is altered", blob.Digest)
	}
	return content, err
}

// storedBlob is a blob as a stream or an archive holds it.
type storedBlob struct {
	Digest string `json:"digest"`
	// Sealed has each chunk as an age file.
	Sealed [][]byte `json:"sealed,omitempty"`
	// Content is what format 1 has in its place.
	Content []byte `json:"content,omitzero"`
}

func sealBlob(identity *age.X25519Identity, content []byte) (storedBlob, error) {
	blob := storedBlob{Digest: digestOf(content)}
	for start := 0; start <= len(content); start += chunkSize {
		chunk, err := sealTo(content[start:min(start+chunkSize, len(content))], identity.Recipient())
		if err != nil {
			return storedBlob{}, err
		}
		blob.Sealed = append(blob.Sealed, chunk)
	}
	return blob, nil
}

// open gives errBadSeal unless the content has the blob's digest.
func (b storedBlob) open(unseal unsealer) ([]byte, error) {
	content := append([]byte{}, b.Content...)
	for _, sealed := range b.Sealed {
		chunk, err := unseal(sealed)
		if err != nil {
			return nil, err
		}
		content = append(content, chunk...)
	}
	if digestOf(content) != b.Digest {
		return nil, errBadSeal
	}
	return content, nil
}

func (s stream) putBlob(ctx context.Context, blob storedBlob) error {
	found, err := s.open(ctx)
	if err != nil {
		return err
	}
	first, err := s.get(ctx, found, chunkName(blob.Digest, 0))
	if err != nil {
		return err
	}
	// The first chunk is written last, so that it stands for the whole.
	for index := len(blob.Sealed) - 1; first == nil && index >= 0; index-- {
		message := newMessage(s.subject(chunkName(blob.Digest, index)), sealedType, blob.Sealed[index])
		if index == len(blob.Sealed)-1 {
			message.Header.Set(lastChunkHeader, "true")
		}
		if err := s.writeOnce(ctx, message); err != nil && !errors.Is(err, errConflict) {
			return err
		}
	}
	return s.markAll(ctx)
}

// lastChunkHeader lets a blob be copied whole without the key.
const lastChunkHeader = "Reckon-Last-Chunk"

func (s stream) blob(ctx context.Context, digest string) (storedBlob, error) {
	found, err := s.open(ctx)
	if err != nil {
		return storedBlob{}, err
	}
	blob := storedBlob{Digest: digest}
	for index, last := 0, false; !last; index++ {
		chunk, err := s.get(ctx, found, chunkName(digest, index))
		switch {
		case err != nil:
			return storedBlob{}, fmt.Errorf("read blob %s: %w", digest, err)
		case chunk == nil:
			return storedBlob{}, s.damage("blob %s is missing or unreadable", digest)
		case s.kind == plainKind:
			blob.Content, last = append(blob.Content, chunk.Data...), len(chunk.Data) < chunkSize
		default:
			blob.Sealed, last = append(blob.Sealed, chunk.Data), chunk.Header.Get(lastChunkHeader) != ""
		}
	}
	if s.kind == plainKind && digestOf(blob.Content) != digest {
		return storedBlob{}, s.damage("blob %s is altered", digest)
	}
	return blob, nil
}

func (s stream) blobDigests(ctx context.Context) ([]string, error) { return s.list(ctx, "*.0") }
