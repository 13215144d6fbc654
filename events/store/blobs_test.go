package store

import (
	"bytes"
	"crypto/rand"
	"testing"
)

func randomBytes(size int) []byte {
	content := make([]byte, size)
	rand.Read(content)
	return content
}

func sealed(t *testing.T, log *Log, content []byte) []byte {
	t.Helper()
	identity, err := log.store.identityForWriting(t.Context(), log)
	must(t, err)
	content, err = sealTo(content, identity.Recipient())
	must(t, err)
	return content
}

func TestBlobsOfAnySizeReadBack(t *testing.T) {
	log := prod(t, open(t, Options{Dir: t.TempDir()}))
	for _, size := range []int{0, 1, chunkSize - 1, chunkSize, chunkSize + 1, 20 << 20} {
		content := randomBytes(size)
		digest, err := log.PutBlob(t.Context(), content)
		must(t, err)
		if got, err := log.Blob(t.Context(), digest); err != nil || !bytes.Equal(got, content) {
			t.Errorf("%d bytes read back as %d, %v", size, len(got), err)
		}
	}
}

func TestBlobIsStoredOnceUnderItsSHA256(t *testing.T) {
	log := prod(t, open(t, Options{Dir: t.TempDir()}))
	for range 2 {
		digest, err := log.PutBlob(t.Context(), []byte("abc"))
		if err != nil || digest != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" {
			t.Fatalf("got %s, %v", digest, err)
		}
	}
	if count, err := log.blobs.mark.read(t.Context()); err != nil || count != 1 {
		t.Errorf("the stream holds %d messages, %v", count, err)
	}
}

func TestInterruptedBlobIsFinishedByNextPut(t *testing.T) {
	log := prod(t, open(t, Options{Dir: t.TempDir()}))
	content := randomBytes(chunkSize + 5)
	tail := newMessage(log.blobs.subject(chunkName(digestOf(content), 1)), sealedType, sealed(t, log, content[chunkSize:]))
	tail.Header.Set(lastChunkHeader, "true")
	must(t, log.blobs.writeOnce(t.Context(), tail))
	if got, err := log.Verify(t.Context()); err != nil || got.Blobs != 0 {
		t.Fatalf("half a blob gives %+v, %v", got, err)
	}

	_, err := log.PutBlob(t.Context(), content)
	must(t, err)
	if got, err := log.Verify(t.Context()); err != nil || got.Blobs != 1 {
		t.Errorf("the whole blob gives %+v, %v", got, err)
	}
}

func TestMissingOrAlteredBlobIsDamage(t *testing.T) {
	log := prod(t, open(t, Options{Dir: t.TempDir()}))
	digest := digestOf([]byte(sampleBlob))
	_, err := log.Blob(t.Context(), digest)
	wantDamage(t, err)

	must(t, log.blobs.putBlob(t.Context(), storedBlob{Digest: digest, Sealed: [][]byte{sealed(t, log, []byte("something else"))}}))
	_, err = log.Blob(t.Context(), digest)
	wantDamage(t, err)
	_, err = log.Verify(t.Context())
	wantDamage(t, err)
}
