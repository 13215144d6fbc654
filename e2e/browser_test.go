package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the page")

// needProgram skips the test if a program is missing, or with CI=true fails it.
func needProgram(t *testing.T, name, purpose string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") == "true" {
			giveUp = t.Fatalf
		}
		giveUp("%s is missing; to install it: .ci/packages.sh %s", name, purpose)
	}
	return path
}

// network is where a program runs: a lab, or this machine.
type network interface {
	Command(ctx context.Context, name string, args ...string) *exec.Cmd
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

type thisMachine struct{}

func (thisMachine) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, name, args...)
}

func (thisMachine) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}

// browser is a headless Chromium, driven over WebDriver.
type browser struct {
	t      *testing.T
	client *http.Client
	// session is the URL that commands lie under.
	session string
}

// WebDriver's codes for keys that print nothing.
const keyTab, keyEnter, keyEscape, keyEnd, keyHome, keyRight = "\uE004", "\uE007", "\uE00C", "\uE010", "\uE011", "\uE014"

func newBrowser(t *testing.T, on network) *browser {
	t.Helper()
	chromium := needProgram(t, "chromium", "browser")
	b := &browser{t: t, client: &http.Client{Transport: &http.Transport{DialContext: on.Dial}, Timeout: patience}}
	b.session = "http://127.0.0.1:" + b.startDriver(on) + "/session"

	args := []string{
		"--headless", "--window-size=1360,1000", "--hide-scrollbars", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
		// It has no business beyond loopback.
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	b.session += "/" + drive[struct{ SessionID string }](b, "", object{"capabilities": object{"alwaysMatch": object{
		"acceptInsecureCerts": true,
		"timeouts":            object{"script": patience.Milliseconds()},
		"goog:chromeOptions":  object{"binary": chromium, "args": args},
		"goog:loggingPrefs":   object{"browser": "SEVERE"},
	}}}).SessionID
	t.Cleanup(b.checkConsole)
	return b
}

func (b *browser) startDriver(on network) (port string) {
	driver := on.Command(context.Background(), needProgram(b.t, "chromedriver", "browser"), "--port=0")
	// Not the test's own folder, whose name may be too long for Chromium's sockets.
	home, err := os.MkdirTemp("", "reckon-e2e-")
	b.check(err)
	b.t.Cleanup(func() { _ = os.RemoveAll(home) }) // A browser that is just ending may still write there.
	driver.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home}
	driver.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := driver.StdoutPipe()
	b.check(err)
	b.check(driver.Start())
	b.t.Cleanup(func() {
		_ = syscall.Kill(-driver.Process.Pid, syscall.SIGKILL) // the browser is in its group
		_ = driver.Wait()
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if match := regexp.MustCompile(`started successfully on port (\d+)`).FindStringSubmatch(lines.Text()); match != nil {
			go io.Copy(io.Discard, stdout) //nolint:errcheck // It ends with the driver.
			return match[1]
		}
	}
	b.t.Fatal("chromedriver did not start")
	return ""
}

func (b *browser) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// object is the JSON of a WebDriver command.
type object map[string]any

func drive[T any](b *browser, command string, parameters object) T {
	b.t.Helper()
	body, err := json.Marshal(parameters)
	b.check(err)
	response, err := b.client.Post(b.session+command, "application/json", bytes.NewReader(body))
	b.check(err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	b.check(err)
	var answer struct{ Value T }
	if response.StatusCode != http.StatusOK || json.Unmarshal(content, &answer) != nil {
		b.t.Fatalf("%s %s gave: %.600s", command, body, content)
	}
	return answer.Value
}

func (b *browser) do(command string, parameters object) {
	b.t.Helper()
	drive[json.RawMessage](b, command, parameters)
}

// evaluate returns the value of an expression in the page.
func evaluate[T any](b *browser, expression string, args ...string) T {
	b.t.Helper()
	return drive[T](b, "/execute/sync", object{"script": "return " + expression, "args": append([]string{}, args...)})
}

func (b *browser) open(url string) { b.t.Helper(); b.do("/url", object{"url": url}) }

// text returns what can be seen of the elements that a selector matches.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, `[...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility()).map((e) => e.innerText).join("\n")`, selector)
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, `[...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility()).length`, selector)
}

func (b *browser) await(what string, condition func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("still waiting for %s, on this page:\n%s", what, b.text("body"))
		}
	}
}

// shows waits until each phrase has been seen in those elements.
func (b *browser) shows(selector string, phrases ...string) {
	b.t.Helper()
	for _, phrase := range phrases {
		b.await(selector+" to show "+phrase, func() bool { return strings.Contains(b.text(selector), phrase) })
	}
}

// has waits until a selector matches so many elements that can be seen.
func (b *browser) has(want int, selector string) {
	b.t.Helper()
	b.await("the right number of "+selector, func() bool { return b.count(selector) == want })
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.await(selector, func() bool { return b.count(selector) > 0 })
	for _, id := range drive[map[string]string](b, "/element", object{"using": "css selector", "value": selector}) {
		b.do("/element/"+id+"/click", object{})
	}
}

// press types wherever the focus is.
func (b *browser) press(keys string) {
	b.t.Helper()
	var strokes []object
	for _, key := range keys {
		strokes = append(strokes, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	b.do("/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": strokes}}})
}

// tabTo presses Tab until the focus is on a match of the selector.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	for range 200 {
		if b.press(keyTab); b.count(":focus:is("+selector+")") == 1 {
			return
		}
	}
	b.t.Fatalf("the Tab key does not lead to %s", selector)
}

func (b *browser) clipboard() string {
	b.t.Helper()
	b.do("/permissions", object{"descriptor": object{"name": "clipboard-read"}, "state": "granted"})
	return evaluate[string](b, "navigator.clipboard.readText()")
}

// emulate sends a command of the DevTools domain Emulation.
func (b *browser) emulate(command string, parameters object) {
	b.t.Helper()
	b.do("/goog/cdp/execute", object{"cmd": "Emulation." + command, "params": parameters})
}

const phoneWidth, desktopWidth = 360, 1360

func (b *browser) resize(width int) {
	b.t.Helper()
	b.emulate("setDeviceMetricsOverride", object{"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false})
}

// fits checks that nothing must be scrolled sideways to read the page, or those elements.
func (b *browser) fits(selectors ...string) {
	b.t.Helper()
	if evaluate[bool](b, "document.documentElement.scrollWidth > innerWidth") {
		b.t.Error("the page is wider than its window")
	}
	for _, selector := range selectors {
		b.await(selector, func() bool { return b.count(selector) > 0 })
		if !evaluate[bool](b, `[...document.querySelectorAll(arguments[0])].map((e) => e.getBoundingClientRect()).every((r) => r.width > 0 && r.left >= 0 && r.right <= innerWidth)`, selector) {
			b.t.Errorf("%s is not all within the window", selector)
		}
	}
}

func (b *browser) hasTitle(want string) {
	b.t.Helper()
	b.await("the title "+want, func() bool { return evaluate[string](b, "document.title") == want })
}

// within fails if a wait takes longer than the limit. It is for soak tests alone.
func (b *browser) within(limit time.Duration, what string, wait func()) {
	b.t.Helper()
	began := time.Now()
	wait()
	took := time.Since(began).Round(10 * time.Millisecond)
	if b.t.Logf("%s took %s", what, took); took > limit {
		b.t.Errorf("%s took more than %s", what, limit)
	}
}

// screenshot saves the page down to the end of an element, if -screenshots asks for that.
func (b *browser) screenshot(name, last string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	b.do("/execute/sync", object{"script": "scrollTo(0, 0)", "args": []string{}})
	clip := evaluate[object](b, "{x: 0, y: 0, width: innerWidth, height: document.querySelector(arguments[0]).getBoundingClientRect().bottom + 12, scale: 1}", last)
	picture := drive[struct{ Data []byte }](b, "/goog/cdp/execute",
		object{"cmd": "Page.captureScreenshot", "params": object{"captureBeyondViewport": true, "clip": clip}})
	b.check(os.WriteFile(filepath.Join(*screenshots, name+".png"), picture.Data, 0o644))
}

// checkConsole fails on an exception, or a breach of the content policy. Tests make requests fail on purpose.
func (b *browser) checkConsole() {
	for _, line := range drive[[]struct{ Source, Message string }](b, "/se/log", object{"type": "browser"}) {
		if line.Source != "network" {
			b.t.Errorf("the browser's console has: %s", line.Message)
		}
	}
}
