package api

import (
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestASelectorInTextMatchesWhatKubernetesSaysThatItDoes(t *testing.T) {
	for _, selector := range []string{"", "a=x", "a==x", "a!=x", "a=", "a", "!a", "a=x,b=y", "a in (x,y)", "a notin (x)", "a = x", "a=(", "example.com/a=x"} {
		for _, set := range []labels.Set{nil, {"a": "x"}, {"a": ""}, {"a": "y"}, {"a": "x", "b": "y"}, {"example.com/a": "x"}} {
			parsed, err := labels.Parse(selector)
			if want := err == nil && parsed.Matches(set); MatchesString(selector, set) != want {
				t.Errorf("%q on %v: want %t", selector, set, want)
			}
		}
	}
}
