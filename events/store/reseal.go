package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"filippo.io/age"
)

// KeyFile returns the identity that seals the store's keys. It makes the key file as [Log.PutKey] does.
func (s *Store) KeyFile(ctx context.Context) (*age.X25519Identity, error) {
	sealer, err := s.sealerForWriting(ctx, nil)
	return sealer.identity, err
}

// Reseal copies an archive, with every blob and key opened by one of the
// identities, and sealed to the recipients and to no one else.
func Reseal(to io.Writer, archive io.ReaderAt, with []age.Identity, recipients ...age.Recipient) error {
	reader, err := readArchive(fromStart(archive))
	if err != nil {
		return err
	}
	reseal := func(sealed *[]byte) error {
		secret, err := unsealWith(with, *sealed)
		if err == nil {
			*sealed, err = sealTo(recipients, secret)
		}
		return err
	}
	header := archiveHeader{Format: archiveFormat, Cluster: reader.cluster, Consumers: reader.consumers}
	_, err = writeArchive(to, header, func(write func(entry) error) (Summary, error) {
		err := reader.each(func(e entry) error {
			for _, sealed := range e.seals() {
				if err := reseal(sealed); err != nil {
					return fmt.Errorf("line %d of the archive: %w", reader.line, err)
				}
			}
			return write(e)
		})
		return reader.summary, err
	})
	return err
}

// seals returns the places of the entry's age files.
func (e entry) seals() (seals []*[]byte) {
	if e.Key != nil {
		seals = append(seals, &e.Key.Sealed)
	}
	if e.Blob != nil {
		for i := range e.Blob.Sealed {
			seals = append(seals, &e.Blob.Sealed[i])
		}
	}
	return seals
}

func fromStart(file io.ReaderAt) io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }

var errOtherKey = errors.New("it is sealed to another key")

func sealTo(recipients []age.Recipient, secret []byte) ([]byte, error) {
	sealed, err := age.EncryptReader(bytes.NewReader(secret), recipients...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(sealed)
}

// unsealWith gives errOtherKey or errBadSeal.
func unsealWith(identities []age.Identity, sealed []byte) ([]byte, error) {
	opened, err := age.Decrypt(bytes.NewReader(sealed), identities...)
	if errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, errOtherKey
	} else if err != nil {
		return nil, errBadSeal
	}
	secret, err := io.ReadAll(opened)
	if err != nil {
		return nil, errBadSeal
	}
	return secret, nil
}
