// The users whom the feed knows to be online, so that a new snapshot tells what it has missed.

const mostNamed = 4;

/** Some users: how many they are, and the first few. */
export class Tally {
	count = 0;
	/** @type {string[]} */
	named = [];

	/** @param {string[]} [ids] */
	constructor(ids = []) {
		for (const id of ids) this.add(id);
	}

	/** @param {string} id */
	add(id) {
		if (this.count++ < mostNamed) this.named.push(id);
	}
}

export class OnlineUsers {
	/** @type {Map<string, number>} The last snapshot that each was in. So a large one is compared part by part, with no copy. */
	#snapshotOf = new Map();
	#snapshot = 0;
	#hasBaseline = false;
	/** It outlasts a snapshot that is cut short, whose new users the next one finds to be known. */
	#joined = new Tally();

	get size() {
		return this.#snapshotOf.size;
	}

	/** @param {{joined: string[], left: string[]}} change */
	apply({ joined, left }) {
		for (const id of left) this.#snapshotOf.delete(id);
		for (const id of joined) this.#snapshotOf.set(id, this.#snapshot);
	}

	beginSnapshot() {
		this.#snapshot++;
	}

	/** @param {string[]} ids */
	addPart(ids) {
		for (const id of ids) {
			if (this.#hasBaseline && !this.#snapshotOf.has(id)) this.#joined.add(id);
			this.#snapshotOf.set(id, this.#snapshot);
		}
	}

	/** Returns how the snapshot differs from what was known. The first one differs in nothing. */
	endSnapshot() {
		const missed = { joined: this.#joined, left: new Tally() };
		for (const [id, snapshot] of this.#snapshotOf) {
			if (snapshot === this.#snapshot) continue;
			this.#snapshotOf.delete(id);
			if (this.#hasBaseline) missed.left.add(id);
		}
		this.#joined = new Tally();
		this.#hasBaseline = true;
		return missed;
	}
}
