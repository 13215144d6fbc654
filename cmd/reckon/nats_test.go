package main

import (
	"crypto/rand"
	"os"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rogpeppe/go-internal/testscript"
)

// nats starts a server that wants a password, and has the later commands use it.
func startNATS(ts *testscript.TestScript, _ bool, _ []string) {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: ts.MkAbs("nats"), NoSigs: true, Username: "ops", Password: "secret",
	})
	ts.Check(err)
	s.Start()
	ts.Defer(s.Shutdown)
	if !s.ReadyForConnections(time.Minute) {
		ts.Fatalf("NATS has not started")
	}
	ts.Setenv("BARE_NATS_URL", s.ClientURL())
	ts.Setenv("RECKON_NATS_URL", "nats://ops:secret@"+s.Addr().String())
}

// noise FILE SIZE writes text that hardly compresses.
func noise(ts *testscript.TestScript, _ bool, args []string) {
	size, err := strconv.Atoi(args[1])
	ts.Check(err)
	var text []byte
	for len(text) < size {
		text = append(text, rand.Text()...)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), text, 0o600))
}
