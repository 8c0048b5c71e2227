package icalendar

import (
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// file makes a calendar of events whose lines are separated by " | ".
func file(events ...string) string {
	text := "BEGIN:VCALENDAR\r\n"
	for _, event := range events {
		text += "BEGIN:VEVENT\r\nUID:a\r\nSUMMARY:Freeze\r\n" + strings.ReplaceAll(event, " | ", "\r\n") + "\r\nEND:VEVENT\r\n"
	}
	return text + "END:VCALENDAR\r\n"
}

// convert gives the entries for 2027, in New York.
func convert(text string) (entries []string, err error) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		return nil, err
	}
	calendar, err := Parse(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	from := time.Date(2027, 1, 1, 0, 0, 0, 0, zone)
	freezes, err := calendar.Freezes(Options{Zone: zone, From: from, To: from.AddDate(1, 0, 0)})
	for _, freeze := range freezes {
		e := newEntry(freeze, zone)
		entries = append(entries, strings.NewReplacer("2027-", "", ":00-0", " -").Replace(string(e.Start+" to "+e.End)))
	}
	return entries, err
}

func TestEventsBecomeEntries(t *testing.T) {
	const mondays = "DTSTART;VALUE=DATE:20270104 | RRULE:FREQ=WEEKLY;"
	const mornings = "DTSTART;TZID=America/New_York:20270308T090000 | DURATION:PT1H | RRULE:FREQ=WEEKLY;"
	firstMorning := "03-08T09:00 -5:00 to 03-08T10:00 -5:00"
	secondMorning := "03-15T09:00 -4:00 to 03-15T10:00 -4:00"
	twoMondays := []string{"01-04 to 01-04", "01-11 to 01-11"}
	for name, tc := range map[string]struct {
		text string
		want []string
	}{
		"a day with no end":               {file("DTSTART;VALUE=DATE:20270104"), []string{"01-04 to 01-04"}},
		"a day that ends on itself":       {file("DTSTART:20270104 | DTEND:20270104"), []string{"01-04 to 01-04"}},
		"one under way is kept whole":     {file("DTSTART:20261220 | DTEND:20270104"), []string{"2026-12-20 to 01-03"}},
		"outside the range":               {file("DTSTART:20261231", "DTSTART:20280101", "DTSTART:20200101T100000Z"), nil},
		"a time with no zone":             {file("DTSTART:20270308T090000 | DTEND:20270308T100000"), []string{firstMorning}},
		"an end in another zone":          {file("DTSTART:20270308T140000Z | DTEND;TZID=Asia/Tokyo:20270309T000000"), []string{firstMorning}},
		"a Windows zone":                  {file("DTSTART;TZID=W. Europe Standard Time:20270308T150000 | DURATION:PT1H"), []string{firstMorning}},
		"days follow the clock":           {file("DTSTART:20271106T120000 | DURATION:P1D"), []string{"11-06T12:00 -4:00 to 11-07T12:00 -5:00"}},
		"hours elapse":                    {file("DTSTART:20271106T120000 | DURATION:PT24H"), []string{"11-06T12:00 -4:00 to 11-07T11:00 -5:00"}},
		"a repeated time is the first":    {file("DTSTART:20271107T013000 | DURATION:PT1H"), []string{"11-07T01:30 -4:00 to 11-07T01:30 -5:00"}},
		"a skipped time":                  {file("DTSTART:20270314T023000 | DURATION:PT1H"), []string{"03-14T03:30 -4:00 to 03-14T04:30 -4:00"}},
		"a series follows the clock":      {file(mornings + "COUNT=2"), []string{firstMorning, secondMorning}},
		"until the last start":            {file(mornings + "UNTIL=20270315T130000Z"), []string{firstMorning, secondMorning}},
		"until just before it":            {file(mornings + "UNTIL=20270315T125959Z"), []string{firstMorning}},
		"until a date":                    {file(mornings + "UNTIL=20270315"), []string{firstMorning, secondMorning}},
		"days until a date":               {file(mondays + "UNTIL=20270111"), twoMondays},
		"days until midnight in Berlin":   {file(mondays + "UNTIL=20270110T230000Z"), twoMondays},
		"days until the eve of the third": {file(mondays + "UNTIL=20270118T045959Z"), twoMondays},
		"a start outside its rule":        {file(mondays + "BYMONTHDAY=11;UNTIL=20270201"), twoMondays},
		"an excluded time in UTC":         {file(mornings + "COUNT=2 | EXDATE:20270308T140000Z"), []string{secondMorning}},
		"an excluded date":                {file(mornings + "COUNT=2 | EXDATE;VALUE=DATE:20270308"), []string{secondMorning}},
		"a list of exclusions":            {file(mondays + "COUNT=5 | EXDATE:20270118,20270125 | EXDATE;TZID=Tokyo Standard Time:20270201T000000"), twoMondays},
		"an added date":                   {file("DTSTART:20270104 | RDATE;VALUE=DATE:20270111"), twoMondays},
		"moved into the range":            {file("RECURRENCE-ID:20261228 | DTSTART:20270111", "DTSTART:20261228 | RRULE:FREQ=WEEKLY;COUNT=2"), twoMondays},
		"moved out of it":                 {file(mondays+"COUNT=3", "RECURRENCE-ID:20270117T230000Z | DTSTART:20290101"), twoMondays},
		"one occurrence cancelled":        {file(mondays+"COUNT=3", "RECURRENCE-ID:20270118 | STATUS:CANCELLED"), twoMondays},
		"days that touch are joined":      {file("DTSTART:20270104 | RRULE:FREQ=DAILY;COUNT=200"), []string{"01-04 to 07-22"}},
	} {
		got, err := convert(tc.text)
		if err != nil || !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, tc.want)
		}
	}
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	clean := file("DTSTART;TZID=Asia/Tokyo:20270104T100000 | DURATION:PT1H | RRULE:FREQ=WEEKLY;COUNT=2")
	want, _ := convert(clean)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"line feeds":        strings.ReplaceAll(clean, "\r\n", "\n"),
		"a byte order mark": "\ufeff" + clean,
		"UTF-16":            utf16,
		"blank lines":       "\n" + strings.ReplaceAll(clean, "\r\n", " \r\n\r\n"),
		"lower case":        strings.ReplaceAll(strings.ToLower(clean), "asia/tokyo", "Asia/Tokyo"),
		"a folded rule":     strings.ReplaceAll(clean, "COUNT", "CO\r\n UNT"),
	} {
		if got, err := convert(text); err != nil || len(got) != 2 || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestWhatCannotBeConvertedIsAnErrorThatNamesTheEvent(t *testing.T) {
	const monday = "DTSTART:20270104 | "
	for event, cause := range map[string]string{
		"DTEND:20270104":          "needs one DTSTART",
		"DTSTART:2027-01-04":      "not a date or a time",
		"DTSTART:20270104T100000": "give it an end",
		"DTSTART;TZID=Mars:20270104T100000 | DURATION:PT1H":                      `"Mars" is no IANA or Windows time zone`,
		"DTSTART;TZID=Local:20270104T100000 | DURATION:PT1H":                     `"Local" is no IANA`,
		monday + "DTEND:20270103":                                                "does not end after its start",
		monday + "DTEND:20270105T100000":                                         "the other a time",
		monday + "DURATION:P1M":                                                  "DURATION",
		monday + "RRULE:RSCALE=CHINESE;FREQ=YEARLY":                              "RSCALE",
		monday + "RRULE:FREQ=HOURLY":                                             "more often than daily",
		monday + "RRULE:FREQ=DAILY;UNTIL=soon":                                   "not a date",
		monday + "EXRULE:FREQ=WEEKLY":                                            "EXRULE",
		monday + "EXDATE:tomorrow":                                               "EXDATE",
		monday + "RDATE;VALUE=PERIOD:20270201T100000Z/PT1H":                      "RDATE",
		monday + "RECURRENCE-ID;RANGE=THISANDFUTURE:20270104 | STATUS:CANCELLED": "all later occurrences",
	} {
		_, err := convert(file(event))
		if err == nil || !strings.Contains(err.Error(), `event "Freeze"`) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want the event and %q", event, err, cause)
		}
	}
}

func TestADamagedFileIsRefused(t *testing.T) {
	whole := file("DTSTART:20270104", "DTSTART:20270111")
	for text, cause := range map[string]string{
		"Subject,Start Date\n":                         "no iCalendar file",
		whole[:strings.LastIndex(whole, "BEGIN:")]:     "cut off",
		whole + whole:                                  "not one iCalendar calendar",
		strings.Replace(whole, "END:VEVENT", "X:y", 1): "not one iCalendar calendar",
		strings.ReplaceAll(whole, "Freeze", "B\xfcro"): "UTF-8",
	} {
		if _, err := convert(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
}

func TestAnUntidyFileGivesTheSameEntriesOrNamesTheCause(t *testing.T) {
	clean := file("DTSTART;VALUE=DATE:20270104 | RRULE:FREQ=WEEKLY;CO\r\n UNT=3 | EXDATE:2027\r\n 0111")
	want := []string{"01-04 to 01-04", "01-18 to 01-18"}
	for name, lineEnd := range map[string]string{"spaces at the ends of lines": " \r\n", "carriage returns alone": "\r", "doubled ones": "\r\r\n"} {
		if got, err := convert(strings.ReplaceAll(clean, "\r\n", lineEnd)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, want)
		}
	}
	if _, err := convert(strings.Replace(clean, "RRULE", "\x1b[31mRRULE", 1)); err == nil || !strings.Contains(err.Error(), "RRULE") {
		t.Errorf("a rule in a terminal's colours gave the error %v", err)
	}
	if got := entryName("Mu\u0308nchen"); got != "M\u00fcnchen" {
		t.Errorf("a decomposed letter gave the name %+q", got)
	}
}
