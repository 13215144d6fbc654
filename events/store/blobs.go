package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

const (
	// A blob lies in chunks on the subjects DIGEST.0, DIGEST.1 and so on. Its
	// last chunk is the one shorter than chunkSize, and may be empty.
	chunkSize   = 512 << 10
	maxBlobSize = 128 << 20
)

var digestPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func digestOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

func chunkName(digest string, index int) string { return digest + "." + strconv.Itoa(index) }

// PutBlob stores up to 128 MiB, and returns their SHA-256 in hex.
// Content that is stored already takes no more room.
func (l *Log) PutBlob(ctx context.Context, content []byte) (digest string, err error) {
	if len(content) > maxBlobSize {
		return "", fmt.Errorf("cannot store %d bytes as one blob; the most is %d", len(content), maxBlobSize)
	}
	digest = digestOf(content)
	found, err := l.blobs.open(ctx)
	if err != nil {
		return "", err
	}
	first, err := l.blobs.get(ctx, found, chunkName(digest, 0))
	if err != nil {
		return "", err
	}
	// The first chunk is written last, so that it stands for the whole.
	for index := len(content) / chunkSize; first == nil && index >= 0; index-- {
		chunk := content[index*chunkSize : min((index+1)*chunkSize, len(content))]
		err := l.blobs.writeOnce(ctx, newMessage(l.blobs.subject(chunkName(digest, index)), "application/octet-stream", chunk))
		if err != nil && !errors.Is(err, errConflict) {
			return "", err
		}
	}
	if err := l.blobs.markAll(ctx); err != nil {
		return "", err
	}
	return digest, nil
}

// Blob returns the content with that digest. Only stored blobs are referred
// to, so one that is missing gives a [*DamageError], as one that is altered does.
func (l *Log) Blob(ctx context.Context, digest string) ([]byte, error) {
	if !digestPattern.MatchString(digest) {
		return nil, fmt.Errorf("%q is not a SHA-256 digest in hex", digest)
	}
	found, err := l.blobs.open(ctx)
	if err != nil {
		return nil, err
	}
	content := []byte{}
	for index := 0; len(content) == index*chunkSize; index++ {
		chunk, err := l.blobs.get(ctx, found, chunkName(digest, index))
		if err != nil {
			return nil, fmt.Errorf("read blob %s: %w", digest, err)
		}
		if chunk == nil {
			return nil, l.blobs.damage("blob %s is missing or unreadable", digest)
		}
		content = append(content, chunk.Data...)
	}
	if digestOf(content) != digest {
		return nil, l.blobs.damage("blob %s is altered", digest)
	}
	return content, nil
}

func (l *Log) blobDigests(ctx context.Context) ([]string, error) { return l.blobs.list(ctx, "*.0") }
