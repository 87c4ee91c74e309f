package redact

import "strings"

// longestUser is the longest user name that is shown. A longer one may be a token, with a fixed word for its password.
const longestUser = 15

// authority takes the credentials that follow "SCHEME://".
func (s *scanner) authority(scheme string, q quote) {
	text, _, _ := strings.Cut(s.rest(), "://") // or a row of URLs would be read again for each
	if end := strings.IndexAny(text, blanks+"\r\n\""+wordQuote+string(q)); end >= 0 {
		text = text[:end]
	}
	s.url, s.urlQuote = span{s.at, s.at + len(text)}, q
	host := text
	if end := strings.IndexAny(text, "/?#"); end >= 0 {
		host = text[:end]
	}
	n := strings.LastIndexByte(host, '@')
	if _, port, _ := strings.Cut(host, ":"); n < 0 && !isPort(port) && !strings.HasPrefix(host, "[") {
		n = strings.IndexByte(text, '@') // the password holds a character that should have been escaped
	}
	// Alone, a user name is a token only in HTTP.
	if n > 0 && (strings.Contains(text[:n], ":") || strings.Contains(strings.ToLower(scheme), "http")) {
		s.userAndPassword(n, q)
	}
}

func isPort(text string) bool {
	return strings.Trim(text, digits) == "" || text[0] == '$' || text[0] == '{'
}

// userAndPassword takes what is secret in the next n bytes, which are USER or USER:PASSWORD.
func (s *scanner) userAndPassword(n int, q quote) {
	user, password, found := strings.Cut(s.rest()[:n], ":")
	if password == "" || len(user) > longestUser {
		s.take(len(user), q)
	} else {
		s.at += len(user)
	}
	if found {
		s.at += len(":")
		if password == "" {
			s.value(q) // it may be in quotes of its own
		} else {
			s.take(len(password), q)
		}
	}
}

// query takes what follows a "?" or "#". Unless it is a "?" in a URL, it must begin with NAME=.
func (s *scanner) query() {
	mark := s.at - 1
	inURL := s.url.start <= mark && mark < s.url.end
	name := wordLength(s.rest())
	isPairs := name > 0 && strings.HasPrefix(s.rest()[name:], "=")
	var q quote
	switch {
	case inURL && (s.text[mark] == '?' || isPairs):
		q = s.urlQuote
	case s.text[mark] == '?' && isPairs:
	default:
		return
	}
	s.take(q.listLength(s.rest(), operators+blanks, '&'), q)
}

// dataSource takes the password of USER:PASSWORD@tcp(HOST), which is how Go's MySQL driver is given one.
func (s *scanner) dataSource(user string, q quote) {
	text := s.rest()[:min(len(s.rest()), lookahead)]
	if n := strings.Index(text, "@tcp("); n > 0 && !strings.ContainsAny(text[:n], blanks+quotes) {
		s.at -= len(user)
		s.userAndPassword(len(user)+n, q)
	}
}
