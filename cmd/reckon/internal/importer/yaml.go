package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The limits bound the time and memory that any file can cost.
const (
	maxFileSize = 2 << 20
	maxSettings = 200_000
	maxDepth    = 32
	maxHosts    = 10_000
)

// readFile returns text with Unix line ends and no byte-order mark.
func readFile(folder fs.FS, name string) ([]byte, error) {
	var content []byte
	file, err := folder.Open(name)
	if err == nil {
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return nil, errors.New("it is a folder; name the file in it that lists the hosts")
		}
		content, err = io.ReadAll(io.LimitReader(file, maxFileSize+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; check the path, and that this user may read it", err)
	case len(content) > maxFileSize:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB; check that it is the right file", maxFileSize>>20)
	case !utf8.Valid(content):
		return nil, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	return bytes.ReplaceAll(bytes.TrimPrefix(content, []byte("\ufeff")), []byte("\r\n"), []byte("\n")), nil
}

func vaulted(content []byte) bool { return bytes.HasPrefix(content, []byte("$ANSIBLE_VAULT;")) }

// parseYAML returns the documents that are not empty. Among several, each is named for its kind.
func parseYAML(file string, content []byte) ([]*setting, error) {
	if vaulted(content) {
		return nil, fmt.Errorf("%s: %s; import a copy from ansible-vault decrypt", file, isVaulted)
	}
	var documents []*setting
	r := yamlReader{file: file}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var node yaml.Node
		err := decoder.Decode(&node)
		switch {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil && strings.Contains(err.Error(), "unknown anchor"):
			// The parser would name it, and it may be a password that starts with a star.
			return nil, fmt.Errorf("%s: an alias (*name) has no anchor (&name) above it; add the anchor, or quote the value", file)
		case err != nil:
			return nil, fmt.Errorf("%s: invalid YAML near %s; mend that, and if the file is a template, import what it renders", file, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		document := r.read(node.Content[0], 0)
		if r.exhausted() {
			return nil, fmt.Errorf("%s has more than %d settings or nests them more than %d deep; check its brackets and aliases", file, maxSettings, maxDepth)
		}
		if document.given() || len(document.items) > 0 {
			if len(documents) > 0 {
				document.key = document.at("kind").text()
			}
			documents = append(documents, document)
		}
	}
}

type yamlReader struct {
	file            string
	settings, bytes int
}

func (r *yamlReader) exhausted() bool { return r.settings > maxSettings || r.bytes > 4*maxFileSize }

// read expands aliases and merge keys.
func (r *yamlReader) read(node *yaml.Node, depth int) *setting {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	r.settings++
	r.bytes += len(node.Value)
	if depth > maxDepth {
		r.settings += maxSettings
	}
	s := &setting{kind: node.Kind}
	switch {
	case r.exhausted():
	case node.Tag == "!vault":
		s.kind, s.value, s.doubt = yaml.ScalarNode, node.Value, isVaulted
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			s.add(strconv.Itoa(i), r.read(item, depth+1))
		}
	case node.Kind == yaml.MappingNode:
		r.readMapping(s, node, depth)
	case node.Tag != "!!null":
		s = scalar(node.Value, node.Style != 0 && node.Tag == "!!str")
	}
	s.file, s.line = r.file, node.Line
	return s
}

func (r *yamlReader) readMapping(s *setting, node *yaml.Node, depth int) {
	var merged []*setting
	have := map[string]*setting{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, item := pair[0], r.read(pair[1], depth+1)
		r.bytes += len(key.Value)
		switch {
		case key.Kind == yaml.MappingNode: // as {{ name }} without quotes is
			*s = setting{kind: yaml.ScalarNode, doubt: isTemplate}
			return
		case key.Tag == "!!merge":
			merged = append(merged, item.entries()...)
			for _, one := range item.list() {
				merged = append(merged, one.entries()...)
			}
		default:
			item.line = key.Line
			have[key.Value].leave(isReplaced)
			have[key.Value] = s.add(key.Value, item)
		}
	}
	for _, item := range merged {
		if have[item.key] == nil {
			have[item.key] = s.add(item.key, item)
		}
	}
}
