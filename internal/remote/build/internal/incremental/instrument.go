package incremental

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template/parse"
)

// This file puts before each action of a template another, which says what that one may read.

const (
	// ownPrefix starts the names of the functions that no chart may call.
	ownPrefix      = "incremental"
	readsFunction  = ownPrefix + "Reads"
	tracedFunction = ownPrefix + "Traced"
)

// read is a chain of fields, such as $root.Values.image.
type read struct {
	// receiver is "." or a variable.
	receiver string
	keys     []string
	// whole is false if the value is only tested for emptiness, or handed on to where its own reads are noted.
	whole bool
}

// notes holds the reads of a chart's actions, by their numbers.
type notes struct {
	reads  [][]read
	byText map[string]string
}

func (n *notes) instrumentOnce(text string) (instrumented string, err error) {
	if known, ok := n.byText[text]; ok {
		return known, nil
	}
	if n.byText == nil {
		n.byText = map[string]string{}
	}
	if instrumented, err = n.instrument(text); err == nil {
		n.byText[text] = instrumented
	}
	return instrumented, err
}

// instrument returns a template with the same output and definitions.
func (n *notes) instrument(text string) (string, error) {
	const top = "\x00"
	tree, trees := parse.New(top), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, "", "", trees); err != nil {
		return "", err
	}
	p := &printer{notes: n}
	for _, name := range slices.Sorted(maps.Keys(trees)) {
		if name == top {
			p.list(trees[name].Root)
			continue
		}
		fmt.Fprintf(p, "{{define %q}}", name)
		p.list(trees[name].Root)
		p.WriteString("{{end}}")
	}
	return p.String(), p.err
}

type printer struct {
	strings.Builder
	*notes
	// found are the reads of the present action.
	found []read
	err   error
}

func (p *printer) list(list *parse.ListNode) {
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *parse.TextNode:
			if p.Write(node.Text); strings.HasSuffix(p.String(), "{") {
				// It must not run into the next action.
				p.WriteString(` {{- ""}}`)
			}
		case *parse.ActionNode:
			p.announce(node.Pipe, len(node.Pipe.Decl) == 0)
			p.WriteString(node.String())
		case *parse.TemplateNode:
			p.announce(node.Pipe, false)
			p.WriteString(node.String())
		case *parse.IfNode:
			p.branch("if", &node.BranchNode, false)
		case *parse.WithNode:
			p.branch("with", &node.BranchNode, false)
		case *parse.RangeNode:
			p.branch("range", &node.BranchNode, true)
		case *parse.BreakNode, *parse.ContinueNode:
			p.WriteString(node.String())
		default:
			p.err = fmt.Errorf("what %T reads is not known", node)
		}
	}
}

func (p *printer) branch(keyword string, node *parse.BranchNode, whole bool) {
	p.announce(node.Pipe, whole)
	fmt.Fprintf(p, "{{%s %s}}", keyword, node.Pipe)
	if p.list(node.List); node.ElseList != nil {
		p.WriteString("{{else}}")
		p.list(node.ElseList)
	}
	p.WriteString("{{end}}")
}

func (p *printer) announce(pipe *parse.PipeNode, whole bool) {
	if p.found = nil; pipe != nil {
		p.pipe(pipe, whole)
	}
	if len(p.found) == 0 {
		return
	}
	fmt.Fprintf(p, "{{%s %d", readsFunction, len(p.reads))
	for _, r := range p.found {
		p.WriteString(" " + r.receiver)
	}
	p.WriteString("}}")
	p.reads = append(p.reads, p.found)
}

// pipe finds the reads of a pipeline whose result is used whole, or not. Each command's result is the next one's last argument.
func (p *printer) pipe(pipe *parse.PipeNode, whole bool) {
	for i, command := range slices.Backward(pipe.Cmds) {
		function, isCall := command.Args[0].(*parse.IdentifierNode)
		if !isCall {
			// A method may do anything with its arguments.
			whole = whole || len(command.Args) > 1 || i > 0
			for _, arg := range command.Args {
				p.value(arg, whole)
			}
			continue
		}
		args := command.Args[1:]
		if r, ok := indexing(function.Ident, args); ok && i == 0 {
			r.whole = whole && function.Ident != "hasKey"
			p.found = append(p.found, r)
			continue
		}
		if function.Ident == "index" && i == 0 && len(args) == 2 && args[1].Type() == parse.NodeNumber {
			// Helpers take their arguments out of a list so.
			p.value(args[0], whole)
			continue
		}
		p.value(function, true)
		for position, arg := range args {
			p.value(arg, usesWhole(function.Ident, position, whole))
		}
		if whole = usesWhole(function.Ident, len(args), whole); function.Ident == "tpl" && len(args) > 0 {
			call := &parse.CommandNode{Args: []parse.Node{parse.NewIdentifier(tracedFunction), args[0]}}
			args[0] = &parse.PipeNode{Cmds: []*parse.CommandNode{call}}
		}
	}
}

// usesWhole reports whether a function may look into an argument, given whether its own result is looked into.
func usesWhole(function string, position int, result bool) bool {
	switch function {
	case "include", "tpl":
		return position == 0
	case "not", "empty":
		return false
	case "and", "or", "default", "coalesce", "ternary", "list", "tuple", "first", "last":
		return result
	case "dict", "required":
		return result || position%2 == 0
	}
	return true
}

func (p *printer) value(node parse.Node, whole bool) {
	if r, ok := chainOf(node); ok {
		r.whole = whole
		p.found = append(p.found, r)
		return
	}
	switch node := node.(type) {
	case *parse.PipeNode:
		// A variable that is set in the middle of an action is not yet what it will be when the reads are noted.
		p.pipe(node, whole || len(node.Decl) > 0)
	case *parse.ChainNode:
		p.value(node.Node, true)
	case *parse.IdentifierNode:
		if strings.HasPrefix(node.Ident, ownPrefix) {
			p.err = errors.New("it calls a function that is not Helm's")
		}
	}
}

// chainOf also follows parentheses, as in (.Values.global).image.
func chainOf(node parse.Node) (r read, ok bool) {
	switch node := node.(type) {
	case *parse.DotNode:
		return read{receiver: "."}, true
	case *parse.FieldNode:
		return read{receiver: ".", keys: node.Ident}, true
	case *parse.VariableNode:
		return read{receiver: node.Ident[0], keys: node.Ident[1:]}, true
	case *parse.PipeNode:
		if len(node.Decl) == 0 && len(node.Cmds) == 1 && len(node.Cmds[0].Args) == 1 {
			return chainOf(node.Cmds[0].Args[0])
		}
	case *parse.ChainNode:
		r, ok = chainOf(node.Node)
		r.keys = slices.Concat(r.keys, node.Field)
	}
	return r, ok
}

// indexing returns the chain that a call such as `index .Values "node-exporter"` stands for.
func indexing(function string, args []parse.Node) (r read, ok bool) {
	if function != "index" && function != "get" && function != "hasKey" || len(args) < 2 {
		return r, false
	}
	r, ok = chainOf(args[0])
	for _, arg := range args[1:] {
		key, literal := arg.(*parse.StringNode)
		if !literal {
			return r, false
		}
		r.keys = append(slices.Clip(r.keys), key.Text)
	}
	return r, ok
}
