package source

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/remote/files"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// swelling is a manifest of 100 KiB whose aliases expand to 12 MiB.
func swelling(name string) string {
	return f.Doc("v1", "ConfigMap", "a/"+name, "a: &a "+strings.Repeat("x", 100<<10)+"\nb: ["+strings.Repeat("*a,", 120)+"]")
}

func TestLimitsHoldForAWholeCommit(t *testing.T) {
	many := func(n int, content string) files.Memory {
		tree := files.Memory{}
		for i := range n {
			tree[fmt.Sprintf("%04d.yaml", i)] = content
		}
		return tree
	}
	mappings := "a: &a [" + strings.Repeat("{},", 1000) + "]\nb: [" + strings.Repeat("*a,", 200) + "]"
	for want, tree := range map[string]files.Memory{
		"0001.yaml: the commit's aliases expand to more than 32 MiB":      many(200, mappings),
		"0002.yaml: the commit's aliases expand to more than 32 MiB":      many(200, swelling("c")),
		"0016.yaml: the commit's manifests come to more than 256 MiB":     many(20, strings.Repeat("x", 16<<20)),
		"0011.yaml: the commit's manifests have more than 10000000 lines": many(20, strings.Repeat("0,", 900_000)),
	} {
		if set := read(tree); len(set.Problems) != 1 || !strings.HasPrefix(problemsOf(set.Problems), want) || len(set.Pool) > 0 {
			t.Errorf("want %q, got %.300s", want, problemsOf(set.Problems))
		}
	}
}

func TestFilesThatAreNotParsedAgainStillCountTowardsTheLimits(t *testing.T) {
	tree := files.Memory{"a.yaml": swelling("a"), "c.yaml": swelling("c")}
	first, memos := readAgain(files.New(tree), ".", Options{})
	if len(first.Pool) != 2 || memos["a.yaml"].pending != 0 {
		t.Fatalf("got %v and %s", first.Pool, problemsOf(first.Problems))
	}
	tree["b.yaml"] = swelling("b")
	got, _ := readAgain(files.New(tree), ".", Options{earlier: memos})
	if want := read(tree); len(got.Problems) != 1 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", problemsOf(got.Problems), problemsOf(want.Problems))
	}
}
