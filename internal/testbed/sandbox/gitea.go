package sandbox

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Gitea is a running forge.
type Gitea struct {
	URL     string
	SSHPort int
	// Tokens holds each user's token.
	Tokens map[string]string

	dir     string
	process *Process
}

// giteaSettings has short pages, so that whoever reads a list must follow them.
const giteaSettings = `RUN_MODE = prod
RUN_USER = gitea
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[2]d
ROOT_URL = http://127.0.0.1:%[2]d/
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = %[3]d
SSH_SERVER_HOST_KEYS = %[1]s/host_key
[database]
DB_TYPE = sqlite3
PATH = %[1]s/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[api]
MAX_RESPONSE_ITEMS = 4
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[picture]
DISABLE_GRAVATAR = true
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Warn
`

// nobody is the user that Gitea runs as when we are root, which it refuses to be.
const nobody = 65534

// StartGitea runs a forge with the given users. hostKey is its SSH server's private key.
func StartGitea(ctx context.Context, hostKey []byte, users ...string) (_ *Gitea, err error) {
	g := &Gitea{Tokens: map[string]string{}}
	var port int
	if g.dir, err = os.MkdirTemp("", "fleetwave-gitea-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			g.Close()
		}
	}()
	if err := freePorts(&port, &g.SSHPort); err != nil {
		return nil, err
	}
	g.URL = fmt.Sprintf("http://127.0.0.1:%d", port)
	if err := g.install(port, hostKey); err != nil {
		return nil, err
	}
	if out, err := g.command("migrate").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("gitea migrate: %w: %s", err, out)
	}
	for _, user := range users {
		out, err := g.command("admin", "user", "create", "--username", user, "--password", rand.Text(), "--email", user+"@example.com",
			"--must-change-password=false", "--access-token", "--access-token-scopes", "all").CombinedOutput()
		_, token, found := strings.Cut(string(out), "created... ")
		if err != nil || !found {
			return nil, fmt.Errorf("creating user %s: %s", user, out)
		}
		g.Tokens[user] = strings.Fields(token)[0]
	}
	process, err := Launch(g.command("web"), filepath.Join(g.dir, "gitea.log"))
	if err != nil {
		return nil, err
	}
	g.process = process
	return g, process.awaitHTTP(ctx, http.DefaultClient, g.URL+"/api/healthz")
}

// install copies the program too, since its user may have no way into our folders.
func (g *Gitea) install(port int, hostKey []byte) error {
	found, err := Program("gitea")
	if err != nil {
		return err
	}
	program, err := os.ReadFile(found)
	if err != nil {
		return err
	}
	// A child that is forked while the copy is open for writing would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	settings := fmt.Appendf(nil, giteaSettings, g.dir, port, g.SSHPort)
	for name, content := range map[string][]byte{"gitea": program, "app.ini": settings, "host_key": hostKey, ".": nil} {
		if content != nil {
			err = errors.Join(err, os.WriteFile(filepath.Join(g.dir, name), content, 0o700))
		}
		if os.Geteuid() == 0 {
			err = errors.Join(err, os.Chown(filepath.Join(g.dir, name), nobody, nobody))
		}
	}
	return err
}

func (g *Gitea) command(args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(g.dir, "gitea"), append([]string{"--config", filepath.Join(g.dir, "app.ini")}, args...)...)
	command.Dir, command.Env = g.dir, []string{"HOME=" + g.dir, "USER=gitea", "GITEA_WORK_DIR=" + g.dir, "PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	if os.Geteuid() == 0 {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return command
}

// Close ends the forge and removes its files.
func (g *Gitea) Close() {
	if g.process != nil {
		g.process.Stop(os.Kill)
	}
	_ = os.RemoveAll(g.dir)
}

// Call uses the API as a user. body is JSON text, and reply may be nil. Any status but 2xx is an error.
func (g *Gitea) Call(ctx context.Context, user, method, path, body string, reply any) error {
	request, err := http.NewRequestWithContext(ctx, method, g.URL+"/api/v1"+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"token " + g.Tokens[user]}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, bytes.TrimSpace(data))
	case reply == nil:
		return nil
	}
	return json.Unmarshal(data, reply)
}
