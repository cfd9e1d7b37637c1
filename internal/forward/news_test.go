package forward

import (
	"fmt"
	"slices"
	"testing"
)

func TestNewsNamesOnlyWhatIsAllThatChanged(t *testing.T) {
	var many []string
	for i := range maxNews + 1 {
		many = append(many, fmt.Sprint(i))
	}
	var n news
	for _, tc := range []struct {
		changes [][]string
		want    []string
	}{
		{[][]string{{"db"}, {"web", "db"}}, []string{"db", "web"}},
		{[][]string{{"db"}, nil, {"web"}}, nil},
		{[][]string{{"web"}}, []string{"web"}},
		{[][]string{many[:1], many[1:]}, nil},
		{nil, nil},
	} {
		for _, names := range tc.changes {
			n.add(names)
		}
		if got := slices.Sorted(slices.Values(n.take())); !slices.Equal(got, tc.want) {
			t.Errorf("after %.40v the news is %v, want %v", fmt.Sprint(tc.changes), got, tc.want)
		}
	}
}
