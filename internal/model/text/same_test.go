package text

import "testing"

func TestWhichMessagesSayTheSame(t *testing.T) {
	const denied = `admission webhook "guard" denied the request for `
	for _, tc := range []struct {
		a, b string
		same bool
	}{
		{"failed at 12:00:01, attempt 3", "failed at 12:00:09, attempt 4", true},
		{"lacks [owner, team]", "lacks [team, owner]", true},
		{denied + "pod xkcbz", denied + "pod qwrtp", true},
		{denied + "its owner", denied + "the image", false},
		{"it is Pending", "it is Failed", false},
	} {
		if got := SaysTheSame(tc.a, tc.b); got != tc.same {
			t.Errorf("%q and %q: got %t", tc.a, tc.b, got)
		}
	}
}
