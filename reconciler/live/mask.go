package live

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
)

// keptOutput is how much of the end of a task's output is kept.
const keptOutput = 4096

// mask holds the forms in which secrets may be printed, the longest first.
type mask []string

// Secrets returns every secret that a spec refers to. It goes by types, so a new key needs no code here.
func Secrets(spec *config.Cluster) []config.Secret {
	found := map[config.Secret]bool{}
	findSecrets(reflect.ValueOf(spec), found)
	delete(found, config.Secret{})
	return slices.Collect(maps.Keys(found))
}

func findSecrets(v reflect.Value, found map[config.Secret]bool) {
	switch {
	case !v.IsValid() || !v.CanInterface():
	case v.Type() == reflect.TypeFor[config.Secret]():
		found[v.Interface().(config.Secret)] = true
	case v.Type() == reflect.TypeFor[config.Vars]():
		vars := v.Interface().(config.Vars)
		for name := range vars {
			secret, _ := vars.Secret(name)
			found[secret] = true
		}
	case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
		findSecrets(v.Elem(), found)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			findSecrets(v.Field(i), found)
		}
	case v.Kind() == reflect.Map || v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for _, item := range v.Seq2() {
			findSecrets(item, found)
		}
	}
}

// Private returns the keyring's private keys, and the settings that hold the keys of Secrets.
func (k *Keyring) Private() [][]byte {
	retired, _ := json.Marshal(k.lasting.Retired) // it is plain data
	return [][]byte{k.CA.KeyPEM(), k.frontProxy.KeyPEM(), k.lasting.ServiceAccountKey, k.lasting.NextServiceAccountKey, k.lasting.Encryption, retired}
}

// maskOf hides the secrets of all tasks, addons and components, since one may print what another has written: each whole, in base64, and line by line.
// A login's password is not among them. It may be a word such as the user's name, and masking that would change what tasks register.
func maskOf(spec *config.Cluster) (m mask) {
	printable := config.Cluster{Vars: spec.Vars, Tasks: spec.Tasks, Addons: spec.Addons, Kubernetes: spec.Kubernetes}
	for _, node := range spec.Nodes {
		printable.Nodes = append(printable.Nodes, config.Node{Vars: node.Vars})
	}
	for _, secret := range Secrets(&printable) {
		value, _ := secret.Read() // whatever needs it says why it cannot be read
		m = append(m, value, base64.RawStdEncoding.EncodeToString([]byte(value)))
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) > 3 {
				m = append(m, line)
			}
		}
	}
	slices.SortFunc(m, func(a, b string) int { return len(b) - len(a) })
	return slices.DeleteFunc(m, func(form string) bool { return form == "" })
}

// tail returns the end of a text. It masks first, so that the cut leaves no part of a secret.
func (m mask) tail(text string) string {
	for _, form := range m {
		text = strings.ReplaceAll(text, form, "***")
	}
	text = strings.TrimSpace(strings.ReplaceAll(text, "\x00", ""))
	return strings.ToValidUTF8(text[max(0, len(text)-keptOutput):], "?")
}
