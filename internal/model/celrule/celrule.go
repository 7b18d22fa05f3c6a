// Package celrule compiles and runs users' CEL expressions about an object.
package celrule

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"
)

// costLimit is the limit that Kubernetes sets on one validation rule.
const costLimit = 1_000_000

// fields are the parts of an object that an expression may name directly.
var fields = []string{"apiVersion", "kind", "metadata", "spec", "status", "data"}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings()}
	for _, name := range append([]string{"self", "object"}, fields...) {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	return cel.NewEnv(options...)
})

// Rule is a compiled expression. It is safe for concurrent use.
type Rule struct{ program cel.Program }

// Compile checks that an expression is well formed and gives a boolean.
func Compile(expression string) (*Rule, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expression)
	if issues.Err() != nil {
		first, _, _ := strings.Cut(issues.Err().Error(), "\n")
		return nil, errors.New(strings.TrimPrefix(first, "ERROR: <input>:"))
	}
	if kind := ast.OutputType(); !kind.IsExactType(cel.BoolType) && !kind.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the expression gives %s, not true or false", kind)
	}
	program, err := env.Program(ast, cel.CostLimit(costLimit))
	return &Rule{program}, err
}

// Holds evaluates the rule on an object.
func (r *Rule) Holds(doc map[string]any) (bool, error) {
	variables := map[string]any{"self": doc, "object": doc}
	for _, name := range fields {
		if variables[name] = doc[name]; doc[name] == nil {
			variables[name] = map[string]any{}
		}
	}
	result, _, err := r.program.Eval(variables)
	if err != nil {
		return false, err
	}
	holds, ok := result.Value().(bool)
	if !ok {
		return false, errors.New("the expression gave neither true nor false")
	}
	return holds, nil
}
