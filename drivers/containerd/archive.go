package containerd

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// writeArchive writes an OCI layout as a tar file. The library's own archives
// are Docker's, which can name an image only by a tag, and lose its digest.
func writeArchive(to io.Writer, name string, image v1.Image) error {
	manifest, err := partial.Descriptor(image)
	if err != nil {
		return err
	}
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{{
		MediaType: manifest.MediaType, Size: manifest.Size, Digest: manifest.Digest,
		Annotations: map[string]string{"io.containerd.image.name": name},
	}}})
	if err != nil {
		return err
	}
	rawManifest, err := image.RawManifest()
	if err != nil {
		return err
	}
	settings, err := partial.ConfigLayer(image)
	if err != nil {
		return err
	}
	layers, err := image.Layers()
	if err != nil {
		return err
	}

	out := archive{tar.NewWriter(to), map[v1.Hash]bool{}}
	for _, file := range []struct {
		name    string
		content []byte
	}{{"oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)}, {"index.json", index}, {blobPath(manifest.Digest), rawManifest}} {
		if err := out.add(file.name, int64(len(file.content)), bytes.NewReader(file.content)); err != nil {
			return err
		}
	}
	for _, blob := range append(layers, settings) {
		if err := out.addBlob(blob); err != nil {
			return err
		}
	}
	return out.Close()
}

func blobPath(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }

type archive struct {
	*tar.Writer
	blobs map[v1.Hash]bool
}

func (a archive) add(name string, size int64, content io.Reader) error {
	if err := a.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(a, content)
	return err
}

// addBlob fails on content that differs from its digest, which the library checks at its end.
func (a archive) addBlob(blob v1.Layer) error {
	digest, err := blob.Digest()
	if err != nil || a.blobs[digest] {
		return err
	}
	a.blobs[digest] = true
	size, err := blob.Size()
	if err != nil {
		return err
	}
	content, err := blob.Compressed()
	if err != nil {
		return err
	}
	defer content.Close()
	return a.add(blobPath(digest), size, content)
}
