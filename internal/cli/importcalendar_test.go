package cli

import (
	"strings"
	"testing"
)

func TestImportCalendar(t *testing.T) {
	s := newShell(t, nil)
	s.stdin = `BEGIN:VCALENDAR
BEGIN:VEVENT
SUMMARY:Weekend
DTSTART:20270109
RRULE:FREQ=WEEKLY
END:VEVENT
BEGIN:VTODO
END:VTODO
END:VCALENDAR`
	s.golden("import-calendar", each("ebbtide import-calendar ",
		"-f @google.ics --name freezes", "-f @outlook.ics --name 2027 --time-zone America/New_York", "-f @google.ics --name n --from 2027-06-01 --for 7d",
		"-f - --name n --for 7d", "-f - --name n --for 900d", "-f @google.ics --name n --from 2027-08-01 --for 7d",
		"-f @fleet.yaml --name n", "-f @absent.ics --name n", "-f - --name Freezes", "-f - --name n --time-zone CEST", "--name n")...)
}

func TestAnImportedCalendarIsValidAndDeniesItsEvents(t *testing.T) {
	for file, want := range map[string]string{
		"@google.ics":  "Mon 2027-03-29 08:00 CEST  Fri 2027-04-02 18:00 CEST",
		"@outlook.ics": "Sun 2027-03-14 16:00 UTC  Wed 2027-03-31 15:00 UTC",
	} {
		s := newShell(t, nil)
		s.stdin = s.run("ebbtide import-calendar --name freezes -f " + file).stdout
		if got := s.run("ebbtide validate -f -"); got.code != 0 || !strings.Contains(got.stdout, "1 object checked: 0 errors, 0 warnings") {
			t.Errorf("%s: validate gave %+v", file, got)
		}
		if got := s.run("ebbtide windows -f - always freezes --from 2027-03-01 --to 2027-04-30"); !strings.Contains(got.stdout, want) {
			t.Errorf("%s: the openings are %+v, want %s", file, got, want)
		}
	}
}
