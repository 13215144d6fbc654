package recovery

import (
	"context"
	"strings"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// What an object had of the cluster's may be gone by now, or another's: a claim's volume, and a Service's addresses and ports.

var volumeKind = core.SchemeGroupVersion.WithKind("PersistentVolume")

// reserveVolume lets the claim's volume be bound again, to that claim alone. If it cannot be, the claim no longer names it.
func (r recoverer) reserveVolume(ctx context.Context, o *object, claim *unstructured.Unstructured) error {
	name := text(claim, "spec", "volumeName")
	if name == "" {
		return nil
	}
	volume, err := r.get(ctx, volumeKind, name)
	if err != nil {
		return err
	}
	without := func(why string) error {
		unstructured.RemoveNestedField(claim.Object, "spec", "volumeName")
		o.Note = "its volume " + name + " " + why + ", so the claim gets a new, empty one if its storage class has any"
		return nil
	}
	if volume == nil || volume.GetDeletionTimestamp() != nil {
		return without("is gone")
	}
	holder := text(volume, "spec", "claimRef", "namespace") + "/" + text(volume, "spec", "claimRef", "name")
	switch {
	case holder != "/" && holder != r.name+"/"+o.GetName():
		return without("now belongs to " + holder)
	case text(volume, "spec", "claimRef", "uid") != "" && text(volume, "spec", "persistentVolumeReclaimPolicy") != string(core.PersistentVolumeReclaimRetain):
		// Its provisioner may be deleting the content this very moment.
		return without("is being reclaimed")
	}
	if o.Note = "it is bound to its volume " + name + " again"; r.DryRun {
		return nil
	}
	volumes, err := r.resource(volumeKind)
	if err == nil {
		err = unstructured.SetNestedStringMap(volume.Object, map[string]string{"apiVersion": "v1", "kind": o.kind, "namespace": r.name, "name": o.GetName()}, "spec", "claimRef")
	}
	if err == nil {
		_, err = volumes.Update(ctx, volume, meta.UpdateOptions{FieldManager: "reckon"})
	}
	return err
}

// giveUpTaken reports whether the API has refused the Service's addresses or node ports, and then takes those out.
func giveUpTaken(o *object, service *unstructured.Unstructured, refusal error) bool {
	switch {
	case !apierrors.IsInvalid(refusal):
		return false
	case strings.Contains(refusal.Error(), "spec.clusterIP"):
		dropAddresses(service)
		o.Note = strings.TrimPrefix(o.Note+"; its cluster IP is taken, so it has another", "; ")
	case strings.Contains(strings.ToLower(refusal.Error()), "nodeport"):
		dropNodePorts(service)
		o.Note = strings.TrimPrefix(o.Note+"; a node port of it is taken, so it has others", "; ")
	default:
		return false
	}
	return true
}

func dropAddresses(service *unstructured.Unstructured) {
	if text(service, "spec", "clusterIP") != core.ClusterIPNone {
		unstructured.RemoveNestedField(service.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(service.Object, "spec", "clusterIPs")
	}
}

func dropNodePorts(service *unstructured.Unstructured) {
	unstructured.RemoveNestedField(service.Object, "spec", "healthCheckNodePort")
	found, _, _ := unstructured.NestedFieldNoCopy(service.Object, "spec", "ports")
	ports, _ := found.([]any)
	for _, port := range ports {
		fields, _ := port.(map[string]any)
		delete(fields, "nodePort")
	}
}
