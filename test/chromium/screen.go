package chromium

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// finders are the script's ways to what is shown. While a dialog is open, only its controls can be used.
const finders = `
const shown = (selector, root = document) => [...root.querySelectorAll(selector)].filter((e) => e.checkVisibility());
const usable = (selector) => shown(selector, shown('dialog[open]').at(-1)).filter((e) => !e.disabled && e.ariaDisabled !== 'true' && !e.ariaBusy);
const names = (e) => [e.ariaLabel, e.innerText, e.labels?.[0]?.innerText.split('\n')[0]].map((name) => name?.trim());
const named = (selector, name) => usable(selector).find((e) => names(e).includes(name));
const controls = ':is(a, button, summary, input[type=checkbox], input[type=radio])';
`

func literal(text string) string {
	quoted, _ := json.Marshal(text) // a string always can be
	return string(quoted)
}

func evaluate[V any](b *Browser, script string) (V, error) {
	ctx, cancel := context.WithTimeout(b.ctx, b.w.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[V]("{"+finders+script+"}", chromedp.EvalAwaitPromise))
}

// Eval returns the value of a script, or of its promise.
func Eval[V any](b *Browser, script string) V {
	b.w.T.Helper()
	v, err := evaluate[V](b, script)
	require.NoError(b.w.T, err)
	return v
}

// Until waits for a script to be true. It outlasts a reload.
func (b *Browser) Until(what, script string) {
	b.w.T.Helper()
	b.w.Until(what, func() bool {
		done, _ := evaluate[bool](b, script) // it fails between two documents
		return done
	})
}

func textOf(selector string) string {
	return fmt.Sprintf(`shown(%s).map((e) => e.innerText ?? e.textContent).join('\n')`, literal(selector))
}

func (b *Browser) text(selector string) string {
	text, _ := evaluate[string](b, textOf(selector)) // it fails between two documents
	return text
}

// Text is what the elements that fit a selector show now.
func (b *Browser) Text(selector string) string {
	b.w.T.Helper()
	return Eval[string](b, textOf(selector))
}

// See waits for an element that fits a selector to be shown, and then for each of the texts in such elements.
func (b *Browser) See(selector string, texts ...string) {
	b.w.T.Helper()
	b.Until(selector+" to be shown", fmt.Sprintf("shown(%s).length > 0", literal(selector)))
	for _, text := range texts {
		b.w.Until(fmt.Sprintf("%s to show %q", selector, text), func() bool { return strings.Contains(b.text(selector), text) })
	}
}

// Lose waits until no element that fits a selector shows a text. With "", until none is shown.
func (b *Browser) Lose(selector, text string) {
	b.w.T.Helper()
	b.Until(fmt.Sprintf("%s to lose %q", selector, text),
		fmt.Sprintf("!shown(%s).some((e) => (e.innerText ?? e.textContent).includes(%s))", literal(selector), literal(text)))
}

// Controls names the links, buttons and boxes that can be used now in the elements that fit a selector.
func (b *Browser) Controls(within string) []string {
	b.w.T.Helper()
	return Eval[[]string](b, fmt.Sprintf(`usable(%s + ' ' + controls).map((e) => names(e).find(Boolean) ?? '')`, literal(within)))
}

// Click waits for the link, button or box with that very text or label, and clicks it.
func (b *Browser) Click(name string) {
	b.w.T.Helper()
	b.ClickIn(":root", name)
}

// ClickIn is [Browser.Click] inside the elements that fit a selector.
func (b *Browser) ClickIn(within, name string) {
	b.w.T.Helper()
	b.Until("the control "+name, fmt.Sprintf(`const e = named(%s + ' ' + controls, %s); e?.focus(); e?.click(); Boolean(e)`, literal(within), literal(name)))
}

// Fill waits for the field with that label, and types text in place of what it has.
func (b *Browser) Fill(label, text string) {
	b.w.T.Helper()
	b.Until("the field "+label, fmt.Sprintf(`const e = named('input, textarea', %s); e?.focus(); e?.select(); Boolean(e)`, literal(label)))
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	require.NoError(b.w.T, err)
}

// Choose waits for the list with that label to offer an option, by its text or value, and picks that.
func (b *Browser) Choose(label, option string) {
	b.w.T.Helper()
	b.Until(label+" to offer "+option, fmt.Sprintf(`const e = named('select', %s), o = [...e.options].find((o) => [o.text, o.value].includes(%s));
		e.value = o.value; for (const type of ['input', 'change']) e.dispatchEvent(new Event(type, {bubbles: true})); true`, literal(label), literal(option)))
}

// Press sends keys to what has the focus. Package kb of chromedp names the special ones.
func (b *Browser) Press(keys string) {
	b.w.T.Helper()
	b.Do(chromedp.KeyEvent(keys))
}
