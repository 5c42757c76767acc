package store

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A payload on either channel is escaped topics with spaces between them.
const (
	changedChannel = "aloft_changed" // sent with the commit that changed them
	watchedChannel = "aloft_watched" // sent when a process begins to watch them, and again every announceEvery
	maxPayload     = 7900            // PostgreSQL takes less than 8,000 bytes
	// everyTopic stands for one that fits in no payload. No escaped topic is spelled so.
	everyTopic = "*"
)

const (
	listenerTick  = 200 * time.Millisecond
	pingEvery     = time.Second
	pingTimeout   = 1500 * time.Millisecond
	announceEvery = 4 * time.Second
)

// listener keeps a connection on which it hears of other processes' changes. It is also what tells a slow
// statement from a server that is away: one is away when it answers neither there nor on a new connection.
type listener struct {
	config *pgx.ConnConfig
	hub    *hub
	up     atomic.Pointer[context.Context]
	// ownWriter is the server process whose changes this process has published itself.
	ownWriter atomic.Uint32
	stop      context.CancelFunc
	stopped   chan struct{}
}

func listen(ctx context.Context, config *pgx.ConnConfig, h *hub) (*listener, error) {
	l := &listener{config: config.Copy(), hub: h, stopped: make(chan struct{})}
	l.config.OnNotification = l.hear
	conn, err := l.connect(ctx)
	if err != nil {
		return nil, connectError(err)
	}
	ctx, l.stop = context.WithCancel(context.Background())
	go l.run(ctx, conn, l.markUp())
	return l, nil
}

func (l *listener) close() {
	l.stop()
	<-l.stopped
}

// uptime returns a context that ends when the server is found to be away, with an [unreachable] as its cause.
func (l *listener) uptime() context.Context { return *l.up.Load() }

func (l *listener) markUp() (markDown context.CancelCauseFunc) {
	up, markDown := context.WithCancelCause(context.Background())
	l.up.Store(&up)
	return markDown
}

func (l *listener) connect(ctx context.Context) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, statementPatience)
	defer cancel()
	return connect(ctx, l.config, everySession+`LISTEN `+changedChannel+`; LISTEN `+watchedChannel)
}

func (l *listener) run(ctx context.Context, conn *pgx.Conn, markDown context.CancelCauseFunc) {
	defer close(l.stopped)
	for {
		l.serve(ctx, conn.PgConn())
		server := conn.PgConn().Conn().RemoteAddr().String()
		hangUp(conn)
		for conn = nil; conn == nil; {
			var err error
			if conn, err = l.connect(ctx); ctx.Err() != nil && err != nil {
				return
			} else if err != nil {
				markDown(lost(err))
				time.Sleep(listenerTick)
			}
		}
		if conn.PgConn().Conn().RemoteAddr().String() != server {
			markDown(&unreachable{cause: "it has moved to another host"}) // and the connections to the old one may never answer
		}
		if l.uptime().Err() != nil {
			markDown = l.markUp()
		}
		l.hub.publishAll() // what was said meanwhile is lost
	}
}

// serve hears and announces until the connection fails or ctx ends.
func (l *listener) serve(ctx context.Context, conn *pgconn.PgConn) {
	var told map[Topic]bool
	var answered, toldAll time.Time
	for ctx.Err() == nil && !conn.IsClosed() {
		if time.Since(toldAll) > announceEvery {
			told, toldAll = map[Topic]bool{}, time.Now()
		}
		news := slices.DeleteFunc(l.hub.watchedHere(), func(topic Topic) bool { return told[topic] })
		for _, topic := range news {
			told[topic] = true
		}
		if len(news) > 0 || time.Since(answered) > pingEvery {
			ping, cancel := context.WithTimeout(ctx, pingTimeout)
			err := conn.Exec(ping, notify(watchedChannel, news)+`;`).Close()
			if cancel(); err != nil {
				return
			}
			answered = time.Now()
		}
		tick, cancel := context.WithTimeout(ctx, listenerTick)
		for conn.WaitForNotification(tick) == nil {
			continue // hear has had it
		}
		cancel()
	}
}

func (l *listener) hear(conn *pgconn.PgConn, n *pgconn.Notification) {
	if n.PID == conn.PID() || n.PID == l.ownWriter.Load() {
		return
	}
	switch topics, all := parseTopics(n.Payload); {
	case n.Channel == watchedChannel:
		l.hub.watchedElsewhere(topics, 2*announceEvery+pingTimeout)
	case all:
		l.hub.publishAll()
	default:
		l.hub.publish(topics)
	}
}

// notify returns the statements that send topics. They have no parameters, so that they can share a round trip with others.
func notify(channel string, topics []Topic) string {
	var statements strings.Builder
	for _, payload := range payloads(topics) {
		statements.WriteString(`NOTIFY ` + channel + `, '` + payload + `';`)
	}
	return statements.String()
}

// payloads escapes topics, which leaves no quote or backslash, and packs them.
func payloads(topics []Topic) (packed []string) {
	var payload []byte
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		word := url.QueryEscape(string(topic))
		if len(word) >= maxPayload {
			word = everyTopic
		}
		if len(payload)+len(word) >= maxPayload {
			packed, payload = append(packed, string(payload)), nil
		}
		payload = append(append(payload, word...), ' ')
	}
	if len(payload) > 0 {
		packed = append(packed, string(payload))
	}
	return packed
}

func parseTopics(payload string) (topics []Topic, all bool) {
	for word := range strings.FieldsSeq(payload) {
		if topic, err := url.QueryUnescape(word); err != nil || word == everyTopic {
			all = true
		} else {
			topics = append(topics, Topic(topic))
		}
	}
	return topics, all
}
