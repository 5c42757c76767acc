package prompt

import (
	"bytes"
	"net"
)

// One of these bytes follows each question on its way to the user's end, which may be in another
// process. A host's own text never holds them, and a terminal that is sent one shows nothing.
const (
	secretMark = 0x1c
	echoMark   = 0x1d
)

// terminal is the login's end of a session.
type terminal struct{ net.Conn }

// Asked marks what was last written as a question, whose answer is shown as it is typed or is a secret.
func (t terminal) Asked(echo bool) error {
	mark := byte(secretMark)
	if echo {
		mark = echoMark
	}
	_, err := t.Write([]byte{mark})
	return err
}

// Piece is text that a login wrote.
type Piece struct {
	Text []byte
	// Asks says that the login now waits for an answer, and Echo that this is no secret.
	Asks, Echo bool
}

// Split takes the marks out of what was read from the user's end of a session.
func Split(data []byte) (pieces []Piece) {
	for len(data) > 0 {
		i := bytes.IndexAny(data, string([]byte{secretMark, echoMark}))
		if i < 0 {
			return append(pieces, Piece{Text: data})
		}
		pieces, data = append(pieces, Piece{Text: data[:i], Asks: true, Echo: data[i] == echoMark}), data[i+1:]
	}
	return pieces
}
