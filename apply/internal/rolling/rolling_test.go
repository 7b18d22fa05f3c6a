package rolling

import (
	"fmt"
	"strings"
	"testing"
)

// clusters reads one word for each cluster, named from a. The letter is its
// standing: Waiting, New, Old, Dropped or Leaving. "+" is ready and "!" failed.
func clusters(words string) (all []Cluster) {
	standings := map[byte]Standing{'W': Waiting, 'N': UpToDate, 'O': Stale, 'D': Dropped, 'L': Leaving}
	for i, word := range strings.Fields(words) {
		all = append(all, Cluster{Name: string(rune('a' + i)), Standing: standings[word[0]], Ready: word[1:] == "+", Failed: word[1:] == "!"})
	}
	return all
}

func TestWorkedExamples(t *testing.T) {
	times := strings.Repeat
	for _, tc := range []struct {
		name, clusters string
		budget         Budget
		// want is the lists to update, remove and bind, then down and up.
		want string
	}{
		{"a first delivery is not throttled", times("W ", 10), Budget{10, 3, 3}, "{[] [] [a b c d e f g h i j] -7 13}"},
		{"new content for a ready fleet", times("O+ ", 10), Budget{10, 3, 3}, "{[a b c] [] [] 3 3}"},
		{"those three are starting", "N N N " + times("O+ ", 7), Budget{10, 3, 3}, "{[] [] [] 0 3}"},
		{"the window slides", "N+ N N " + times("O+ ", 7), Budget{10, 3, 3}, "{[d] [] [] 1 3}"},
		{"a failure stops the rest", "N! O+ O+ O+", Budget{4, 1, 1}, "{[] [] [] 0 2}"},
		{"its fix is free", "O! O+ O+ O+", Budget{4, 1, 1}, "{[a] [] [] 0 2}"},
		{"but not for one that is only starting", "O O+ O+ O+", Budget{4, 1, 1}, "{[] [] [] 0 1}"},
		{"a move surges first", "D+ D+ D+ W W W", Budget{3, 0, 1}, "{[] [] [d] 0 1}"},
		{"then removes", "D+ D+ D+ N+ W W", Budget{3, 0, 1}, "{[] [a] [] 1 0}"},
		{"waits for the removal", "L+ D+ D+ N+ W W", Budget{3, 0, 1}, "{[] [] [] 0 0}"},
		{"and surges again", "D+ D+ N+ W W", Budget{3, 0, 1}, "{[] [] [d] 0 1}"},
		{"a failed newcomer frees its surge", "D+ D+ D+ N! W W", Budget{3, 0, 1}, "{[] [] [e] 0 1}"},
		{"a starting one does not", "D+ D+ D+ N W W", Budget{3, 0, 1}, "{[] [] [] 0 0}"},
		{"removals come before updates", "D+ D+ O+ O+ O+", Budget{3, 1, 1}, "{[c] [a b] [] 3 -1}"},
		{"missing clusters use up the budget", "O+ O+ O+", Budget{5, 2, 2}, "{[] [] [] 0 4}"},
		{"surge never helps in place", "O+ O+ O+", Budget{3, 0, 1}, "{[] [] [] 0 1}"},
		{"a failed dropped cluster costs the same", "N+ N! D!", Budget{2, 1, 1}, "{[] [] [] 0 2}"},
		{"an untrackable object is settling", "N O+ O+", Budget{3, 1, 1}, "{[] [] [] 0 1}"},
		{"and has settled", "N+ O+ O+", Budget{3, 1, 1}, "{[b] [] [] 1 1}"},
	} {
		if got := fmt.Sprint(Next(clusters(tc.clusters), tc.budget)); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}
