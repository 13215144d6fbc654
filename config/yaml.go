package config

import (
	"go.yaml.in/yaml/v3"

	"github.com/reckon/reckon/config/yamldoc"
)

// parseYAML returns the top of the file's one document, or nil if the file is
// empty or a problem was reported. The tree is safe to walk through its aliases.
func parseYAML(r *report, content []byte) *yaml.Node {
	documents, problem := yamldoc.Parse(content)
	if len(documents) > 1 {
		r.errorAt(positionOf(documents[1]), `a second document starts here; remove the "---" above it, or move it to a file of its own`)
		return nil
	}
	if !r.checkYAML(problem) || !r.checkYAML(yamldoc.CheckExpansion(documents)) || len(documents) == 0 {
		return nil
	}
	return documents[0]
}

// checkYAML reports the problem, if there is one.
func (r *report) checkYAML(problem *yamldoc.Problem) (ok bool) {
	if problem != nil {
		r.errorAt(position{problem.Line, problem.Column}, "%s", problem.Message)
	}
	return problem == nil
}

func positionOf(node *yaml.Node) position { return position{node.Line, node.Column} }
