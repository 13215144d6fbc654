package store

import (
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/reckon/reckon/config/textfile"
)

// Credentials are what a NATS client logs in with.
type Credentials struct {
	User     string
	Password string
}

//go:embed accounts.conf
var accountsConfig string

// account is one of those in accounts.conf.
type account string

const (
	accountEvents  account = "EVENTS"
	accountVault   account = "VAULT"
	accountReaders account = "READERS"
)

// logins has the user of each account.
type logins map[account]Credentials

// logins reads the passwords, and with create makes those that are missing.
func (f folder) logins(create bool) (logins, error) {
	operator, err := password(f.path("operator.password"), create)
	if err != nil {
		return nil, err
	}
	reader, err := password(f.path("reader.password"), create)
	if err != nil {
		return nil, err
	}
	return logins{
		accountEvents:  {User: "operator", Password: operator},
		accountVault:   {User: "operator-vault", Password: operator},
		accountReaders: {User: "reader", Password: reader},
	}, nil
}

func password(path string, create bool) (string, error) {
	text, err := textfile.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if found := strings.TrimSpace(string(text)); found != "" {
		return found, nil
	}
	if !create {
		return "", fmt.Errorf("%s is missing or empty; restart the daemon, which makes a new one", path)
	}
	made := rand.Text()
	return made, writeFile(path, []byte(made+"\n"))
}

// configure gives the server its accounts and their users.
func (l logins) configure(options *server.Options) error {
	if err := options.ProcessConfigString(accountsConfig); err != nil {
		return err
	}
	for _, configured := range options.Accounts {
		name := account(configured.Name)
		user := &server.User{Username: l[name].User, Password: l[name].Password, Account: configured}
		if name == accountReaders {
			user.Permissions = &server.Permissions{
				Subscribe: &server.SubjectPermission{Allow: []string{"reckon.>", "_INBOX.>"}},
				Publish:   &server.SubjectPermission{Allow: []string{"$JS.API.>", "$JS.ACK.>"}}, // as far as they are imported
			}
		}
		options.Users = append(options.Users, user)
	}
	return nil
}
