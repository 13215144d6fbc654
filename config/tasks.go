package config

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/reckon/reckon/config/textfile"
)

const (
	maxTasks        = 500
	maxIncludeDepth = 5
	maxTaskName     = 200
	maxRetries      = 100
	maxTaskTimeout  = 24 * time.Hour
)

// DefaultTaskTimeout is that of a task that names none.
var DefaultTaskTimeout = Duration{10 * time.Minute}

// taskSection is a [Task], or an include, as it is written.
type taskSection struct {
	Name         string      `json:"name" jsonschema:"required" doc:"A unique name. If you rename the task, it runs again."`
	At           Point       `json:"at" doc:"When in a node's life it runs; by default after-join."`
	Hosts        []string    `json:"hosts" doc:"Roles, names, globs or key=value labels, of which a node must match one; by default every node."`
	When         string      `json:"when" doc:"A CEL expression over facts, node, vars and results. Where it is false, the task is skipped."`
	Run          string      `json:"run" doc:"Commands for sh -e, run as root."`
	Script       string      `json:"script" doc:"The path of a script to run as root."`
	Copy         copySection `json:"copy" doc:"A file to put on the host."`
	Include      string      `json:"include" doc:"The path of a file with tasks, and defaults for their vars."`
	Check        string      `json:"check" doc:"Commands that change nothing, and fail if the task must run. They run each time reckon observes the host."`
	Disruptive   bool        `json:"disruptive" doc:"Whether it may disturb etcd or Kubernetes; by default true. With false, it runs on serving hosts all at once, and needs no approval."`
	Serial       []Amount    `json:"serial" doc:"How many hosts run the task at once: a count, a percentage, or a list of them whose last item repeats."`
	RunOnce      bool        `json:"runOnce" doc:"Run the task on only one of the hosts."`
	IgnoreErrors bool        `json:"ignoreErrors" doc:"Continue even if the task fails."`
	Retries      int         `json:"retries" doc:"How many times to retry after a failure."`
	Timeout      Duration    `json:"timeout" doc:"How long one try may take; by default 10m."`
	Tags         []string    `json:"tags" doc:"Tags for reckon run --tags and --skip-tags."`
	Vars         Vars        `json:"vars" doc:"Variables for this task. They override the top-level vars and the node's."`
	Register     string      `json:"register" doc:"A name under which later tasks find its result."`
}

type copySection struct {
	From     string `json:"from" doc:"The path of the file on this machine."`
	Content  string `json:"content" doc:"The file's text, in place of from."`
	Template bool   `json:"template" doc:"Treat it as a Go template over .vars, .facts, .node and .results."`
	To       string `json:"to" jsonschema:"required" doc:"Its absolute path on the host."`
	Owner    string `json:"owner" doc:"A user, or user:group; by default root."`
	Mode     string `json:"mode" doc:"Its permissions in octal; by default 0644."`
}

// taskFile is what an include names.
type taskFile struct {
	Vars  Vars          `json:"vars"`
	Tasks []taskSection `json:"tasks"`
}

// taskList gathers the tasks of a file, and of all that it includes.
type taskList struct {
	tasks []Task
	names map[string]bool
	nodes []Node
	// vars holds the type of every variable of the file and its nodes.
	vars varTypes
	// including holds the files that are being read.
	including []string
}

func (c checker) tasks(written []taskSection, cluster *Cluster) []Task {
	if len(written) == 0 {
		return nil
	}
	list := &taskList{names: map[string]bool{}, nodes: cluster.Nodes, vars: varTypes{}}
	list.vars.add(cluster.Vars)
	for _, node := range cluster.Nodes {
		list.vars.add(node.Vars)
	}
	c.addTasks(list, written, Task{})
	return list.tasks
}

var (
	taskNamePattern = regexp.MustCompile(`^[A-Za-z0-9]([\w .:,+()-]*[\w)])?$`)
	tagPattern      = regexp.MustCompile(`^[\w.-]+$`)
)

// addTasks lays outer, which is what the includes around them have said, on each.
func (c checker) addTasks(list *taskList, written []taskSection, outer Task) {
	for i, section := range written {
		at := element("tasks", i)
		if len(list.names) >= maxTasks {
			c.errorf(at, "%s takes the file past the limit of %d tasks; join some into scripts", at, maxTasks)
			return
		}
		task := c.inherit(at, section, outer, list)
		kinds := slices.DeleteFunc([]string{"run", "script", "copy", "include"}, func(key string) bool { return !c.written(child(at, key)) })
		switch {
		case len(kinds) == 0 && c.usable(child(at, "run")) && c.usable(child(at, "script")):
			c.errorf(at, "%s does nothing; give it run, script, copy or include", at)
		case len(kinds) > 1:
			c.keyErrorf(child(at, kinds[1]), "%s has both %s and %s; make two tasks of it", at, kinds[0], kinds[1])
		case slices.Contains(kinds, "include"):
			c.checkWhen(child(at, "when"), section.When, task, list)
			c.include(at, section, task, list)
		default:
			c.checkWhen(child(at, "when"), section.When, task, list)
			list.tasks = append(list.tasks, c.finishTask(at, section, task, list))
		}
	}
}

// inherit reads the keys that a task and an include have in common.
func (c checker) inherit(at string, section taskSection, outer Task, list *taskList) Task {
	task, name := outer, child(at, "name")
	task.Name = strings.TrimPrefix(outer.Name+"/"+section.Name, "/")
	switch {
	case !c.require(name, section.Name != "", "name: mount-disk"):
	case !taskNamePattern.MatchString(section.Name) || len(task.Name) > maxTaskName:
		c.errorf(name, "%s: %q cannot be a task's name; use up to %d letters, digits, spaces and dashes", name, section.Name, maxTaskName)
	case list.names[task.Name]:
		c.errorf(name, "%s: another task is named %q; give each its own name", name, section.Name)
	}
	list.names[task.Name] = true

	if point := child(at, "at"); c.written(point) && outer.At != "" {
		c.keyErrorf(point, "an included task runs at the point of its include; move at there")
	} else if c.written(point) {
		c.check(point, oneOf(section.At, BeforeInstall, AfterJoin, BeforeDrain, AfterReady, BeforeLeave, Manual))
	}
	task.At = cmp.Or(outer.At, section.At, AfterJoin)
	if len(section.Hosts) > 0 {
		task.Hosts = append(slices.Clone(outer.Hosts), c.hostPatterns(child(at, "hosts"), section.Hosts, task.At, list.nodes))
	} else if c.written(child(at, "hosts")) {
		c.errorf(child(at, "hosts"), "%s.hosts is empty; name some, or remove it for every node", at)
	}
	c.checkShadows(at, section, outer.When)
	if section.When != "" {
		task.When = append(slices.Clone(outer.When), section.When)
	}
	if len(section.Serial) > 0 {
		task.Serial = append(slices.Clone(outer.Serial), Serial{task.Name, c.sizes(child(at, "serial"), section.Serial)})
	}
	for _, key := range []string{"serial", "runOnce"} {
		if (task.At == BeforeDrain || task.At == BeforeLeave) && c.written(child(at, key)) {
			c.keyErrorf(child(at, key), "%s has no meaning at %s, where each host comes when the cluster can spare it; remove it", key, task.At)
		}
	}
	for i, tag := range section.Tags {
		if !tagPattern.MatchString(tag) {
			c.errorf(element(child(at, "tags"), i), "%s.tags: %q is not one word; write several as in [a, b]", at, tag)
		}
	}
	task.Tags = slices.Compact(slices.Sorted(slices.Values(slices.Concat(outer.Tags, section.Tags))))
	task.RunOnce, task.IgnoreErrors = outer.RunOnce || section.RunOnce, outer.IgnoreErrors || section.IgnoreErrors
	task.Vars = overlay(outer.Vars, c.vars(child(at, "vars"), section.Vars))

	switch {
	case section.Disruptive:
		task.Disruptive = nil
	case c.written(child(at, "disruptive")):
		task.Disruptive = new(false)
	}
	if retries := child(at, "retries"); c.written(retries) {
		if task.Retries = section.Retries; task.Retries < 0 || task.Retries > maxRetries {
			c.errorf(retries, "%s is %d; make it from 0 to %d", retries, task.Retries, maxRetries)
		}
	}
	if timeout := child(at, "timeout"); c.written(timeout) && (section.Timeout.Duration < time.Second || section.Timeout.Duration > maxTaskTimeout) {
		c.errorf(timeout, "%s is %s; make it from 1s to 24h", timeout, section.Timeout)
	}
	task.Timeout = cmp.Or(section.Timeout, outer.Timeout, DefaultTaskTimeout)
	return task
}

// checkShadows keeps the when of an include meaning the same for all of its tasks.
func (c checker) checkShadows(at string, section taskSection, conditions []string) {
	names := map[string]string{"results." + section.Register: child(at, "register")}
	for name := range section.Vars {
		names["vars."+name] = child(child(at, "vars"), name)
	}
	for _, name := range usedNamePattern.FindAllString(strings.Join(conditions, " "), -1) {
		if key, ok := names[name]; ok {
			c.keyErrorf(key, "the when of the include tests %s, which this would change half-way; choose another name", name)
		}
	}
}

var usedNamePattern = regexp.MustCompile(`\b(vars|results)\.\w+`)

func (c checker) hostPatterns(at string, patterns []string, point Point, nodes []Node) []string {
	for i, pattern := range patterns {
		switch _, err := path.Match(pattern, ""); {
		case err != nil || pattern == "" || strings.ContainsAny(pattern, ", "):
			c.errorf(element(at, i), "%s: %q is no role, name, glob or key=value; write several as in [etcd, \"w*\"]", at, pattern)
		case point != BeforeLeave && len(nodes) > 0 && !slices.ContainsFunc(nodes, func(node Node) bool { return node.Matches(pattern) }):
			c.warnf(element(at, i), "%s: %q matches no node; leave hosts out for every node", at, pattern)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(patterns)))
}

func (c checker) sizes(at string, sizes []Amount) []Amount {
	for i, size := range sizes {
		sizes[i] = parsed(c, element(at, i), string(size), parseAmount)
	}
	return sizes
}

func (c checker) finishTask(at string, section taskSection, task Task, list *taskList) Task {
	switch run, script := child(at, "run"), child(at, "script"); {
	case c.written(run):
		task.Script = c.scriptText(run, []byte(section.Run))
	case c.written(script):
		if content, ok := c.namedFile(script, section.Script); ok {
			task.Script = c.scriptText(script, content)
			if text := strings.TrimSpace(task.Script); strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
				c.errorf(script, "%s ends its lines with CR alone, so a shell would read it as one line; save it with LF", script)
			}
		}
	default:
		task.Copy = c.copy(child(at, "copy"), section.Copy)
	}
	if section.Script != "" || section.Copy.From != "" {
		c.inputs.tail.Named = append(c.inputs.tail.Named, task.Name)
	}
	if check := child(at, "check"); c.written(check) {
		task.Check = c.scriptText(check, []byte(section.Check))
	}
	if register := child(at, "register"); c.written(register) {
		if !variablePattern.MatchString(section.Register) {
			c.errorf(register, `%s: %q cannot be a result's name; use letters, digits and "_"`, register, section.Register)
		}
		task.Register = section.Register
	}
	return task
}

// Covers reports whether the task's hosts include the node.
func (t Task) Covers(node Node) bool {
	return !slices.ContainsFunc(t.Hosts, func(patterns []string) bool { return !slices.ContainsFunc(patterns, node.Matches) })
}

// namedFile reads a file that a key names.
func (c checker) namedFile(at, name string) (content []byte, ok bool) {
	absolute := c.localPath(at, name)
	if !c.require(at, name != "", "a file's path") || absolute == "" {
		return nil, false
	}
	content, err := c.inputs.file(absolute)
	if err == nil && privateKeyPattern.Match(textfile.Decode(content)) {
		err = fmt.Errorf("%s holds a private key, which would be stored in the log; hand it over as a secret, {file: PATH}", absolute)
	}
	return content, c.check(at, err)
}

func (c checker) scriptText(at string, content []byte) string {
	text := textfile.Decode(content)
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		c.errorf(at, "%s is empty; fill it in or remove it", at)
	case !textfile.Valid(text):
		c.errorf(at, "%s is not text in UTF-8; save it as UTF-8, or send a program with copy and start it with run", at)
	}
	// To a shell, a CR that stands alone is no line end.
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

var (
	ownerPattern = regexp.MustCompile(`^(\w[\w.-]*)(?::(\w[\w.-]*))?$`)
	modePattern  = regexp.MustCompile(`^(?:0o?)?([0-7]{3,4})$`)
)

func (c checker) copy(at string, section copySection) *Copy {
	from, content, to := child(at, "from"), child(at, "content"), child(at, "to")
	file := &Copy{Content: []byte(section.Content), Template: section.Template, To: path.Clean(section.To)}
	source := content
	switch {
	case c.written(from) == c.written(content):
		c.errorf(at, "%s takes one of from and content; write it as in {from: motd, to: /etc/motd}", at)
	case c.written(from):
		source = from
		file.Content, _ = c.namedFile(from, section.From)
	}
	if c.require(to, section.To != "", "to: /etc/motd") && (!path.IsAbs(section.To) || strings.HasSuffix(section.To, "/") || !printable(section.To)) {
		c.errorf(to, "%s: %q is not a file's absolute path; write it in full, as in /etc/motd", to, section.To)
	}
	if owner := ownerPattern.FindStringSubmatch(cmp.Or(section.Owner, "root")); owner != nil {
		file.Owner, file.Group = owner[1], owner[2]
	} else {
		c.errorf(child(at, "owner"), "%s.owner: %q is no user or user:group; write it as in root:adm", at, section.Owner)
	}
	if mode := modePattern.FindStringSubmatch(cmp.Or(section.Mode, "0644")); mode != nil {
		file.Mode = fmt.Sprintf("%04s", mode[1])
	} else {
		c.errorf(child(at, "mode"), "%s.mode: %q is not in octal; write it as in 0640", at, section.Mode)
	}
	if file.Template {
		if _, err := template.New(filepath.Base(cmp.Or(section.From, "content"))).Parse(string(file.Content)); err != nil {
			c.errorf(source, "%s: %v; write a value as in {{.vars.port}}", source, err)
		}
	}
	return file
}

// include reads a file of tasks. Its problems are reported with its own name and lines.
func (c checker) include(at string, section taskSection, outer Task, list *taskList) {
	for _, key := range []string{"check", "register"} {
		if c.written(child(at, key)) {
			c.keyErrorf(child(at, key), "%s is for a single task; move it into the included file", key)
		}
	}
	at = child(at, "include")
	content, ok := c.namedFile(at, section.Include)
	absolute, _ := absolutePath(c.dir, section.Include) // namedFile has reported it
	switch {
	case !ok:
		return
	case slices.Contains(list.including, absolute):
		c.errorf(at, "%s: %s includes itself; break the circle", at, absolute)
		return
	case len(list.including) >= maxIncludeDepth:
		c.errorf(at, "%s: includes are nested deeper than the limit of %d; flatten them", at, maxIncludeDepth)
		return
	}
	inner := checker{newReport(absolute), filepath.Dir(absolute), c.inputs, c.files}
	if top := parseYAML(inner.report, content); top != nil {
		file, err := merge[taskFile](readLayer[taskFile](inner.report, top))
		inner.check("tasks", err)
		inner.require("tasks", len(file.Tasks) > 0, "tasks: [{name: greet, run: echo hello}]")
		outer.Defaults = overlay(inner.vars("vars", file.Vars), outer.Defaults)
		list.including = append(list.including, absolute)
		inner.addTasks(list, file.Tasks, outer)
		c.inputs.tail.noteInclude(content, top, outer.Name, file.Tasks)
		list.including = list.including[:len(list.including)-1]
	} else if len(inner.problems) == 0 {
		c.errorf(at, "%s: %s is empty; give it a list under tasks", at, absolute)
	}
	c.problems, c.warnings = append(c.problems, inner.problems...), append(c.warnings, inner.warnings...)
}
