package ssh

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// errRefused marks a login that the host turned down on its merits.
var errRefused = errors.New("login refused")

// login offers credentials during one handshake: the keys, then the password.
type login struct {
	who  *credentials
	link *link

	offered      int  // how many of the keys
	inSteps      bool // the host took one credential, and wanted another
	passwordSent bool
	askedFor     []string // the methods that the host allows
	notOpen      bool     // the host says that it is starting or stopping
}

// next chooses the method to try. Two methods can carry a password, and both
// end at the same account, so it goes by only one of them.
func (l *login) next(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	// x/crypto/ssh reports a broken link here as if the method had been refused.
	if fault := l.link.fault(); fault != nil {
		return nil, fault
	}
	l.askedFor, l.inSteps = state.AllowedMethods, len(state.PartialSuccessMethods) > 0
	open := func(method string) bool {
		return slices.Contains(state.AllowedMethods, method) && !slices.Contains(state.TriedMethods, method)
	}
	hasPassword := l.who.password != "" && !l.passwordSent
	switch {
	case slices.Contains(state.AllowedMethods, "publickey") && l.offered < len(l.who.signers):
		// One at a time, so that it is known which the host took.
		l.offered++
		return ssh.PublicKeys(l.who.signers[l.offered-1]), nil
	case open("password") && hasPassword:
		l.passwordSent = true
		return ssh.Password(l.who.password), nil
	case open("keyboard-interactive") && hasPassword:
		return ssh.KeyboardInteractive(l.answer), nil
	}
	return nil, errRefused
}

// answer gives the password to the first hidden question, and to no other.
func (l *login) answer(_, _ string, questions []string, echoes []bool) ([]string, error) {
	if len(questions) == 0 {
		return nil, nil
	}
	if len(questions) > 1 || echoes[0] || l.passwordSent {
		return nil, errRefused
	}
	l.passwordSent = true
	return []string{l.who.password}, nil
}

// readBanner notices systemd's nologin notices. A host that refuses everyone
// while it boots has not judged the credentials, and must be tried again.
func (l *login) readBanner(banner string) error {
	if strings.Contains(banner, "System is booting up") || strings.Contains(banner, "System is going down") {
		l.notOpen = true
	}
	return nil
}

// refusal explains a failed handshake if the host refused the login, and is nil otherwise.
func (l *login) refusal(err error, to endpoint) *Error {
	if l.notOpen {
		return &Error{Problem: Unreachable, Message: to.address + " takes no logins while it starts or stops", Fix: "wait for it"}
	}
	// x/crypto/ssh has no exported type for a disconnection's reason.
	tooMany := strings.Contains(strings.ToLower(err.Error()), "too many authentication failures")
	if !tooMany && !errors.Is(err, errRefused) {
		return nil
	}

	var tried []string
	if l.offered > 0 {
		tried = append(tried, l.who.sources...)
	}
	if l.passwordSent {
		tried = append(tried, "the password")
	}
	details := []string{"tried " + strings.Join(tried, ", ")}
	if len(tried) == 0 {
		details = []string{"there is nothing to offer for " + oneLine(strings.Join(l.askedFor, ", "))}
	}
	fix := "check ssh.user, and ssh.identityFile or ssh.password, or authorize the key on the host and run: reckon retry"
	if tooMany {
		details = append(details, "it hung up after too many tries")
		fix = "name the right key in ssh.identityFile, or check ssh.user and run: reckon retry"
	}
	return &Error{
		Problem: LoginRefused,
		Message: fmt.Sprintf("%s refused to log in %s (%s)", to.address, to.user, strings.Join(append(details, l.who.skipped...), "; ")),
		Fix:     fix,
		cause:   errRefused,
	}
}
