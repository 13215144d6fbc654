package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/term"

	"github.com/reckon/reckon/reconciler"
)

// ask prints a question and returns the line that answers it.
func (a *app) ask(ctx context.Context, question string) (string, error) {
	fmt.Fprint(a.stderr, question)
	answers := make(chan string, 1)
	go func() {
		line, err := bufio.NewReader(a.stdin).ReadString('\n')
		if err == io.EOF {
			fmt.Fprintln(a.stderr)
		}
		answers <- strings.TrimSpace(line)
	}()
	select {
	case answer := <-answers:
		return answer, nil
	case <-ctx.Done():
		fmt.Fprintln(a.stderr)
		return "", ctx.Err()
	}
}

func isYes(answer string) bool {
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}

// askTrust shows host keys, if there are any, and returns them if the operator accepts them.
func (a *app) askTrust(ctx context.Context, keys []reconciler.HostKey) ([]reconciler.HostKey, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	var rows [][]string
	for _, key := range keys {
		rows = append(rows, []string{"", key.Host.Name, key.Address, key.Fingerprint})
	}
	a.printf("The keys of these hosts are not known yet:\n\n%s\n%s\n", table(rows),
		styleFaint.Render("To compare, run on a host: ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub"))
	answer, err := a.ask(ctx, "Trust these keys? [y/N] ")
	a.printf("\n")
	if err != nil || !isYes(answer) {
		return nil, err
	}
	return keys, nil
}

// askYes gives an error unless the answer is yes.
func (a *app) askYes(ctx context.Context, question string) error {
	answer, err := a.ask(ctx, "\n"+question+" [y/N] ")
	if err == nil && !isYes(answer) {
		err = errors.New("nothing was changed")
	}
	return err
}

// askName gives an error unless the answer is the cluster's name. Done is what would have been, such as "destroyed".
func (a *app) askName(ctx context.Context, warning, cluster, done string) error {
	answer, err := a.ask(ctx, fmt.Sprintf("%s\nTo continue, type the cluster's name, %s: ", warning, cluster))
	if err == nil && answer != cluster {
		err = fmt.Errorf("that is not the cluster's name, so nothing was %s; in a script, pass --yes", done)
	}
	return err
}

// interactive reports whether a person sees the output, and can answer.
func (a *app) interactive() bool {
	return isTerminal(a.stdin) && isTerminal(a.stdout) && a.output != outputJSON
}

func (a *app) askSecret(ctx context.Context, terminal int, question string) ([]byte, error) {
	before, err := term.GetState(terminal)
	if err != nil {
		return nil, err
	}
	// An interrupt would leave the terminal without its echo.
	defer term.Restore(terminal, before) //nolint:errcheck // There is no other way to try.
	fmt.Fprint(a.stderr, question)
	defer fmt.Fprintln(a.stderr)
	answers := make(chan []byte, 1)
	go func() {
		secret, _ := term.ReadPassword(terminal) // an empty one opens no key
		answers <- secret
	}()
	select {
	case secret := <-answers:
		return secret, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
