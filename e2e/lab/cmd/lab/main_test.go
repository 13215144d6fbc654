package main

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/reckon/reckon/e2e/lab/labtest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"lab": main})
}

func TestCommandsWorkOnALabAcrossProcesses(t *testing.T) {
	name := labtest.Name(t)
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Files: []string{"testdata/session.txtar"},
		Setup: func(env *testscript.Env) error {
			env.Setenv("LAB", name)
			env.Setenv("XDG_CACHE_HOME", cache) // or the script would build an image of its own
			return nil
		},
	})
}
