package budgets

import "testing"

func limit(t *testing.T, text string) Limit {
	t.Helper()
	if text == "" {
		return Limit{}
	}
	l, err := ParseLimit(text)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestPercentagesRoundUpAndZeroIsNone(t *testing.T) {
	for _, row := range []struct {
		text        string
		total, want int
	}{
		{"", 10, Unlimited}, {"0", 10, 0}, {"20", 10, 20}, {"0%", 10, 0},
		{"1%", 1, 1}, {"10%", 10, 1}, {"10%", 11, 2}, {"100%", 7, 7}, {"50%", 0, 0},
	} {
		if l := limit(t, row.text); l.Of(row.total) != row.want || l.IsSet() != (row.text != "") {
			t.Errorf("%q of %d is %d (set: %t), want %d", row.text, row.total, l.Of(row.total), l.IsSet(), row.want)
		}
	}
}

func TestUnreadableLimitsAreRefused(t *testing.T) {
	for _, text := range []string{"", "%", "-1", "+1", "1.5", "101%", "10 %", "5%%", "5m", "2147483647"} {
		if l, err := ParseLimit(text); err == nil {
			t.Errorf("%q was read as %+v", text, l)
		}
	}
}

func TestDefaultsFillOnlyWhatIsNotSet(t *testing.T) {
	for name, row := range map[string]struct {
		limits Limits
		want   Amounts
	}{
		"a cap has none":              {Limits{}, Amounts{Unlimited, Unlimited, Unlimited}},
		"a tenth rounds down":         {Limits{Defaults: true}, Amounts{1, 3, Unlimited}},
		"on top of maxConcurrent":     {Limits{Concurrent: limit(t, "10%"), Defaults: true}, Amounts{3, 5, Unlimited}},
		"zero is not taken for unset": {Limits{Count(0), Count(0), Count(0), true}, Amounts{}},
	} {
		if got := row.limits.Of(29); got != row.want {
			t.Errorf("%s: got %+v, want %+v", name, got, row.want)
		}
	}
}

func TestWhatIsLeft(t *testing.T) {
	for _, row := range []struct {
		limits, used, want Amounts
		least              int
	}{
		{Amounts{3, 5, 9}, Amounts{1, 4, 2}, Amounts{2, 1, 7}, 1},
		{Amounts{1, 5, 9}, Amounts{4, 0, Unlimited}, Amounts{0, 5, 0}, 0},
		{Amounts{Unlimited, Unlimited, 2}, Amounts{7, Unlimited, 0}, Amounts{Unlimited, Unlimited, 2}, 2},
	} {
		if got := row.limits.Less(row.used); got != row.want || got.Least() != row.least {
			t.Errorf("%v less %v is %v, least %d; want %v, %d", row.limits, row.used, got, got.Least(), row.want, row.least)
		}
	}
}
