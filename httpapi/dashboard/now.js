// The Now view: the counts of today, who is online and connected, and the busiest events.

/** @import { Answer, Ask, View } from "./board.js" */
/** @import { Point } from "./replies.js" */
/** @import { Scope } from "./scope.js" */
import { choiceAmong } from "./address.js";
import { showElsewhere } from "./banner.js";
import { Card } from "./card.js";
import { Chart, ofUsers } from "./chart.js";
import { connectedAnswer, connectedCard } from "./connected.js";
import { daysOf } from "./days.js";
import { find, showItems } from "./dom.js";
import { eventRow, largestFirst } from "./events.js";
import { followFeed } from "./feed.js";
import { isFiltered } from "./filters.js";
import { plural, span, whole } from "./format.js";
import { NamesCard } from "./names.js";
import { keepsDays, lastDays, lately } from "./scope.js";
import { segmentOf } from "./segment.js";
import { placeOf, steps } from "./steps.js";
import { Tile } from "./tile.js";
import { clockMinute, dateOf, minuteMs, shortDate, wallClock } from "./time.js";

const busiestEvents = 8;

const minutes = new Card("minutes");
const online = new Tile("online");
const who = new NamesCard("who");
const busiest = new Card("busiest");
const days = new Card("days", ["bars"]);
const dau = new Tile("dau");
const wau = new Tile("wau");
const mau = new Tile("mau");

const minutesChart = new Chart(minutes.root, {
	...ofUsers,
	title: "Users by minute",
	labelName: "Minute",
	shape: "lines",
	tickStrides: [1, 5, 10, 15, 30, 60],
});
const daysChart = new Chart(days.root, { ...ofUsers, title: "Users by day", labelName: "Day", shape: "bars" });

/** @returns {View} */
export function nowView() {
	return {
		cards: [minutes, online, who, connectedCard, busiest, days, dau, wau, mau],
		everyMs: 2500,
		round,
		follow: followFeed,
	};
}

/**
 * Asks for the shorter windows first, so that a mark meanwhile cannot give one more users than a longer one has.
 * @param {Scope} scope
 * @param {Ask} ask
 * @returns {AsyncGenerator<Answer>}
 */
async function* round(scope, ask) {
	const { event } = scope;
	// Without a window the server gives two hours, or as much as it keeps.
	const byMinute = await ask("v1/series", { event, step: "minute" });
	yield [minutes, () => drawMinutes(byMinute.points, event)];

	const present = await ask("v1/active", { event, last: scope.online, limit: String(NamesCard.mostNames) });
	const everybody = { all: [{ event, last: scope.online }], none: [] };
	yield [online, () => online.show(whole(present.count), `Active since ${clockMinute(present.from)}`, everybody)];
	yield [who, () => (present.count > 0 ? who.show(present, everybody) : who.showEmpty("Nobody is online."))];
	yield await connectedAnswer(scope, ask);
	const each = await ask("v1/counts", { events: event.endsWith("*") ? event : "*", ...lately(scope) });
	yield [busiest, () => drawBusiest(each.counts, each.from)];

	const bars = Number(choiceAmong("bars", ["30", "90"]));
	const byDay = await ask("v1/series", { event, ...lastDays(scope, bars) });
	yield [days, () => drawDays(byDay.points, event, keepsDays(scope, bars))];
	const today = byDay.points.at(-1);
	if (today) yield [dau, () => drawCount(dau, event, today)];

	for (const [tile, length] of /** @type {const} */ ([
		[wau, 7],
		[mau, 30],
	])) {
		if (keepsDays(scope, length)) {
			const count = await ask("v1/active/count", { event, ...lastDays(scope, length) });
			yield [tile, () => drawCount(tile, event, count)];
		} else {
			yield [tile, () => tile.showEmpty(`Needs ${length} days; the namespace keeps ${span(scope.keepDaysMs)}.`)];
		}
	}
	const data = byDay.points.every(isEmpty) ? await daysOf(event, ask) : undefined;
	// Where the filters have emptied days that hold marks, other dates are no cure.
	const isFilteredOut = isFiltered() && data?.own !== undefined && data.own.last >= dateOf(byDay.from);
	yield [undefined, () => showElsewhere(isFilteredOut ? undefined : data?.any)];
}

/** @param {Point} point */
const isEmpty = (point) => point.count === 0;

/**
 * @param {Tile} tile
 * @param {string} event
 * @param {{count: number, from: string, to: string}} answer
 */
function drawCount(tile, event, { count, from, to }) {
	const users = segmentOf([{ event, from: dateOf(from), to: dateOf(to) }]);
	tile.show(whole(count), `Since ${shortDate(from)}, ${clockMinute(from)}`, users);
}

/**
 * @param {Point[]} points
 * @param {string} event
 */
function drawMinutes(points, event) {
	const covered = `last ${span(points.length * minuteMs)}`;
	minutes.showCaption(covered);
	if (points.every(isEmpty)) {
		if (isFiltered()) return minutes.showEmpty(`Nobody who passes the filters in the ${covered}.`);
		const advice = event.endsWith("*") ? "" : ` Mark a user with POST v1/marks/42?event=${encodeURIComponent(event)}`;
		return minutes.showEmpty(`Nobody in the ${covered}.${advice}`);
	}
	minutes.showContent();
	minutesChart.show(
		points.map(({ from, to, count, partial }) => ({
			label: clockMinute(from),
			tick: clockMinute(from),
			ordinal: wallClock(from) / minuteMs,
			values: [count],
			partial,
			users: () => ({ all: [{ event, from, to }], none: [] }),
		})),
	);
}

/**
 * @param {Point[]} points
 * @param {string} event
 * @param {boolean} allAreKept
 */
function drawDays(points, event, allAreKept) {
	const covered = plural(points.length, "day");
	days.showCaption(allAreKept ? "" : `${covered} kept`);
	if (points.every(isEmpty)) return days.showEmpty(`Nobody in the last ${covered}.`);
	days.showContent();
	daysChart.show(
		points.map((point) => ({
			...placeOf(steps.day, point),
			values: [point.count],
			users: () => segmentOf([{ event, from: dateOf(point.from), to: dateOf(point.to) }]),
		})),
	);
}

/**
 * @param {Record<string, number>} counts
 * @param {string} since
 */
function drawBusiest(counts, since) {
	const busy = Object.entries(counts).filter(([, users]) => users > 0);
	const top = new Map(largestFirst(busy).slice(0, busiestEvents));
	busiest.showCaption(`${whole(busy.length)} with users since ${clockMinute(since)}`);
	if (top.size === 0) return busiest.showEmpty("No event has had users lately.");
	const rows = showItems(find("ol", HTMLElement, busiest.root), [...top.keys()], eventRow);
	for (const [event, row] of rows) {
		const users = top.get(event) ?? 0;
		find("span", HTMLElement, row).textContent = whole(users);
		row.style.setProperty("--share", String(users / Math.max(...top.values())));
	}
	busiest.showContent();
}
