package schedule

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"
)

func TestRecordedWindows(t *testing.T) {
	data, err := os.ReadFile("testdata/windows.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name     string
		Spec     Spec
		From, To time.Time
		Open     []Interval
		Refused  bool
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, tc := range cases {
		t.Run(tc.Name, func(t *testing.T) {
			c, err := Compile("w", tc.Spec)
			if (err != nil) != tc.Refused {
				t.Fatalf("error = %v, want refused = %t", err, tc.Refused)
			}
			if tc.Refused {
				return
			}
			if got := slices.Collect(c.Intervals(tc.From, tc.To)); !slices.Equal(got, tc.Open) {
				t.Errorf("open\n got %v\nwant %v", got, tc.Open)
			}
		})
	}
}
