package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/drivers/containerd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// pull gives the node its images: from the mirror those that it holds, and the rest from their registries.
func (j job) pull(ctx context.Context) error {
	node := j.subject.AsNode
	mirrored, err := j.mirroredImages(ctx)
	if err == nil {
		err = j.sendImages(ctx, mirrored)
	}
	if err != nil {
		return err
	}
	pulled := slices.DeleteFunc(j.Fleet.Images(node), func(image string) bool { return slices.Contains(mirrored, image) })
	err = j.runSlowly(ctx, containerd.Pull(pulled, mirrored, hostFiles(j.Fleet.Texts(fsm.FileImages, node, nil))))
	if fault, ok := errors.AsType[*reconciler.Fault](err); ok {
		fault.Fix = containerd.PullFix(err)
		if fault.Fix == "" && j.Spec.Artifacts.Mirror != "" && containerd.CannotPull(err) {
			fault.Err = fmt.Errorf("%w; if the host can reach no registry, add the image to artifacts.mirror: reckon bundle --arch %s", fault.Err, node.Arch)
		}
	}
	return err
}

func (j job) mirroredImages(ctx context.Context) (images []string, err error) {
	node, mirror := j.subject.AsNode, j.Spec.Artifacts.Mirror
	if mirror == "" {
		return nil, nil
	}
	for _, image := range j.Fleet.OfflineImages(node) {
		held, err := j.artifacts.Holds(ctx, containerd.Archive(image, node.Arch), mirror)
		if err != nil {
			return nil, err
		}
		if held {
			images = append(images, image)
		}
	}
	return images, nil
}

// sendImages imports those that the host lacks, one at a time, so that it needs room for only one archive.
func (j job) sendImages(ctx context.Context, images []string) error {
	lacking, err := j.lackingImages(ctx, images)
	if err != nil {
		return err
	}
	for _, image := range lacking {
		source := containerd.Archive(image, j.subject.AsNode.Arch)
		files, err := j.artifacts.Fetch(ctx, source, j.Spec.Artifacts.Mirror, j.Progress)
		if errors.As(err, new(*artifact.ChecksumError)) {
			return &reconciler.Fault{Err: err, Fix: "fix the mirror with reckon bundle"}
		} else if err != nil {
			return err
		}
		if err := j.runSlowly(ctx, containerd.Import(image, j.parcel(source, files[source.Members[0]]))); err != nil {
			return err
		}
	}
	return nil
}

func (j job) lackingImages(ctx context.Context, images []string) ([]string, error) {
	if len(images) == 0 {
		return nil, nil
	}
	remote, release := j.connections.acquire(j.ClusterContext, j.runner)
	defer release()
	output := host.Fetch(ctx, remote, j.preconditions(j.ClusterContext, j.runner, j.Verb.Linger()), containerd.Lacking(images))
	defer output.Close()
	text, err := io.ReadAll(output)
	lacking := strings.Fields(string(text))
	return slices.DeleteFunc(slices.Clone(images), func(image string) bool { return !slices.Contains(lacking, image) }), err
}
