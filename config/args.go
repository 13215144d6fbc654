package config

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// flagSet is a list of patterns for the names of flags, as [path.Match] reads them.
type flagSet []string

func (s flagSet) has(flag string) bool {
	return slices.ContainsFunc(s, func(pattern string) bool {
		matched, _ := path.Match(pattern, flag) // the patterns are constants
		return matched
	})
}

// ownedFlags are those whose meaning reckon relies on, each with what to do instead.
type ownedFlags []struct {
	flags   flagSet
	instead string
}

func (o ownedFlags) check(flag string) error {
	for _, owned := range o {
		if owned.flags.has(flag) {
			return fmt.Errorf("the flag %s belongs to reckon; %s", flag, owned.instead)
		}
	}
	return nil
}

var flagPattern = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)

// args returns a program's flags without their dashes. The model completes "write it as".
func (c checker) args(argsPath string, written map[string]string, model string, allow func(flag, value string) error) map[string]string {
	args := make(map[string]string, len(written))
	for _, key := range slices.Sorted(maps.Keys(written)) {
		keyPath, flag, value := child(argsPath, key), strings.TrimLeft(key, "-"), written[key]
		if !flagPattern.MatchString(flag) {
			c.keyErrorf(keyPath, "%s: %q is not the name of a flag; write it as %s", argsPath, flag, model)
		} else if err := allow(flag, value); err != nil {
			c.keyErrorf(keyPath, "%s: %v", argsPath, err)
		} else if _, repeated := args[flag]; repeated {
			c.keyErrorf(keyPath, "%s: the flag %s is given twice, with different dashes; keep one", argsPath, flag)
		} else if !printable(value) {
			c.check(keyPath, errUnprintable)
		}
		args[flag] = value
	}
	return nilIfEmpty(args)
}
