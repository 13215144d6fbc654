package containerd

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/drivers/host"
)

//go:embed images.sh
var imagesScript string

// reference is a whole reference to an image, as config spells it, in parts.
type reference struct{ registry, repository, tag, digest string }

func parseReference(image string) (r reference) {
	image, r.digest, _ = strings.Cut(image, "@")
	r.registry, image, _ = strings.Cut(image, "/")
	r.repository, r.tag, _ = strings.Cut(image, ":")
	return r
}

// version is what picks the image from its repository. A digest outranks a tag.
func (r reference) version() string {
	if r.digest != "" {
		return "@" + r.digest
	}
	return ":" + r.tag
}

// storedName returns the name that the CRI looks an image up by.
func storedName(image string) string {
	r := parseReference(image)
	return r.registry + "/" + r.repository + r.version()
}

// Archive returns where a mirror holds an image. The path has no colon or
// bracket, which the filesystems of removable disks or URLs would refuse.
func Archive(image, arch string) artifact.Source {
	r := parseReference(image)
	path := fmt.Sprintf("images/%s/%s/%s/linux-%s.tar", r.registry, r.repository, r.version()[1:], arch)
	return artifact.InMirror(strings.NewReplacer(":", "_", "[", "", "]", "").Replace(path))
}

func imageScript(calls string, vars host.Vars, files ...host.File) host.Script {
	all := host.Vars{"patience": "15m", "mark": "pinned"}
	maps.Copy(all, vars)
	return host.Script{Body: imagesScript + calls + "\n", Vars: all, Files: files, Purpose: host.ForNode}
}

// Lacking returns the script that prints those of the images that the host does not have, one a line.
func Lacking(images []string) host.Script {
	return imageScript("list_lacking", host.Vars{"images": strings.Join(images, " ")})
}

// Import returns the script that gives the host an image from its [Archive].
func Import(image string, archive artifact.Parcel) host.Script {
	// On the volume that is sized for images. The file is never put in its place, so it goes with the script.
	file := host.File{Path: "/var/lib/containerd/reckon-image.tar", Mode: 0o600, Group: "root"}
	return imageScript("import_image", host.Vars{"image": image, "archive": file.Path}, file.WithParcel(archive))
}

// Pull returns the script that pulls the images which the host lacks, keeps the
// kubelet from deleting the pinned ones, and then delivers a receipt.
func Pull(images, pinned []string, receipt []host.File) host.Script {
	var names []string
	for _, image := range pinned {
		names = append(names, storedName(image))
	}
	return imageScript("pull_all\npin_all\nput_files", host.Vars{"images": strings.Join(images, " "), "pinned": strings.Join(names, " ")}, receipt...)
}

// PullExtra is [Pull] for one image that a node can do without. It leaves the pins of the others
// as they are, and gives up on a registry soon, since the host can take no other action meanwhile.
func PullExtra(image string, pinned bool, receipt []host.File) host.Script {
	vars := host.Vars{"images": image, "pinned": "", "mark": "extra", "patience": "2m"}
	if pinned {
		vars["pinned"] = storedName(image)
	}
	return imageScript("pull_all\npin_all\nput_files", vars, receipt...)
}

// CannotPull reports whether a script has failed because an image could not be had from its registry.
func CannotPull(err error) bool {
	failure, ok := errors.AsType[*host.ScriptError](err)
	return ok && strings.Contains(failure.Output, "cannot pull")
}
