package addon

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	helmchart "helm.sh/helm/v4/pkg/chart"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/config/yamldoc"
)

// Source is an addon that has been read, and is good for one [Client.Apply].
type Source struct {
	config.Addon
	// objects are those of its manifests, or the CRDs of its chart.
	objects []object
	chart   *chart.Chart
	values  map[string]any
}

// Load reads an addon from its revision's files. A chart from a repository is downloaded once, into the folder.
func Load(ctx context.Context, addon config.Addon, files map[string][]byte, downloads string) (*Source, error) {
	source := &Source{Addon: addon}
	for _, file := range addon.Manifests {
		if err := source.add(file, files[file]); err != nil {
			return nil, err
		}
	}
	if addon.Chart == nil {
		return source, nil
	}
	if err := source.loadValues(addon.Chart, files); err != nil {
		return nil, err
	}
	// Helm takes the subcharts that are turned off out of a chart, and can do that only once.
	pruned, err := loadChart(ctx, addon.Chart, files, downloads)
	if err == nil {
		err = checkInstallable(pruned)
	}
	if err == nil {
		err = chartutil.ProcessDependencies(pruned, source.values)
	}
	if err != nil {
		return nil, err
	}
	for _, crd := range pruned.CRDObjects() {
		if err := source.add(crd.Filename, crd.File.Data); err != nil {
			return nil, err
		}
	}
	source.chart, err = loadChart(ctx, addon.Chart, files, downloads)
	return source, err
}

func (s *Source) add(name string, text []byte) error {
	objects, err := parseObjects(text)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	s.objects = append(s.objects, objects...)
	return nil
}

// checkInstallable makes the checks that the helm command adds to its library's.
func checkInstallable(c *chart.Chart) error {
	if c.Metadata.Type == "library" {
		return fmt.Errorf("%s is a library chart, which cannot be installed; name a chart that uses it", c.Name())
	}
	var wanted []helmchart.Dependency
	for _, dependency := range c.Metadata.Dependencies {
		wanted = append(wanted, dependency)
	}
	if err := action.CheckDependencies(c, wanted); err != nil {
		return fmt.Errorf("%w; run helm dependency build on the chart", err)
	}
	return nil
}

func loadChart(ctx context.Context, c *config.Chart, files map[string][]byte, downloads string) (*chart.Chart, error) {
	if c.Files != nil {
		var buffered []*archive.BufferedFile
		for _, name := range slices.Sorted(maps.Keys(c.Files)) {
			// A chart may hold any bytes, so it gets only what Helm does to a folder's files.
			buffered = append(buffered, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(files[c.Files[name]], []byte("\ufeff"))})
		}
		return loader.LoadFiles(buffered)
	}
	packed := files[c.Archive]
	if c.Repository != "" {
		var err error
		if packed, err = cachedChart(ctx, c, files[c.CAFile], downloads); err != nil {
			return nil, fmt.Errorf("get the chart %s %s from %s: %w", c.Name, c.Version, c.Repository, err)
		}
	}
	return loader.LoadArchive(bytes.NewReader(packed))
}

func (s *Source) loadValues(c *config.Chart, files map[string][]byte) error {
	inline, err := json.Marshal(c.Values)
	if err != nil {
		return err
	}
	var layers [][]byte
	for _, file := range c.ValuesFiles {
		layers = append(layers, yamldoc.Text(files[file]))
	}
	s.values = map[string]any{}
	for _, layer := range append(layers, inline) {
		values, err := loader.LoadValues(bytes.NewReader(layer))
		if err != nil {
			return err
		}
		s.values = loader.MergeMaps(s.values, values)
	}
	for path, secret := range c.SecretValues {
		text, err := secret.Read()
		if err != nil {
			return fmt.Errorf("the value %s: %w", path, err)
		}
		var value any = text
		for _, key := range slices.Backward(strings.Split(path, ".")) {
			value = map[string]any{key: value}
		}
		s.values = loader.MergeMaps(s.values, value.(map[string]any))
	}
	return nil
}
