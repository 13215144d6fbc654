package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	imagePathPattern = regexp.MustCompile(`^(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*$`)
	// imagePattern splits a reference into its name, and its tag or digest or both.
	imagePattern = regexp.MustCompile(`^(.*?)((?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?)$`)
)

// parseImageRepository returns a registry's host, and perhaps a path, in full.
func parseImageRepository(text string) (string, error) {
	if strings.Contains(text, "@") {
		return "", errors.New(`an image's name cannot hold "@" here; credentials go under containerd.registries`)
	}
	name := strings.TrimRight(text, "/")
	// As in every runtime, a first part that does not look like a host is a name on Docker Hub.
	if first, _, _ := strings.Cut(name, "/"); !strings.ContainsAny(first, ".:") && first != "localhost" {
		name = "docker.io/" + name
	}
	s, err := parseServer(name, "")
	if err != nil || s.scheme != "" || !imagePathPattern.MatchString(s.path) || s.path == "" && name == "docker.io/" {
		return "", fmt.Errorf("%q is not a registry with a lower-case path; write it without a scheme or a tag, as in registry.example.com:5000/kubernetes", text)
	}
	return s.hostPort("") + s.path, nil
}

// image returns the whole reference that is written at path, or else the fallback.
func (c checker) image(path, text, fallback string) string {
	if text == "" {
		return fallback
	}
	image, err := parseImage(text)
	if err != nil {
		c.errorf(path, "%s: %v, as in %s", path, err, fallback)
	}
	return image
}

func parseImage(text string) (string, error) {
	if !printable(text) {
		return "", errUnprintable
	}
	match := imagePattern.FindStringSubmatch(text)
	name, tag := match[1], match[2]
	if strings.Contains(name, "@") {
		return "", errors.New(`only a whole sha256 digest can follow "@"; give the image's name and tag`)
	}
	if short := strings.TrimPrefix(name, "docker.io/"); !strings.Contains(short, "/") {
		name = "docker.io/library/" + short
	}
	full, err := parseImageRepository(name)
	switch {
	case err != nil || strings.HasSuffix(name, "/"):
		return "", fmt.Errorf("%q is not an image; write it in lower case and without a scheme", text)
	case tag == "":
		return "", fmt.Errorf("%q has no tag, so nodes could run different images; add one", text)
	}
	return full + tag, nil
}
