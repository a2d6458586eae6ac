export interface ListNode<N> {
  previous: N | undefined;
  next: N | undefined;
}

/** A doubly linked list whose nodes carry their own links, so that every operation is O(1). */
export class List<N extends ListNode<N>> {
  first: N | undefined = undefined;
  last: N | undefined = undefined;

  push(node: N): void {
    const { last } = this;
    node.previous = last;
    if (last === undefined) this.first = node;
    else last.next = node;
    this.last = node;
  }

  /** Without `previous`, the node becomes the first. */
  insertAfter(previous: N | undefined, node: N): void {
    const next = previous === undefined ? this.first : previous.next;
    node.previous = previous;
    node.next = next;
    if (previous === undefined) this.first = node;
    else previous.next = node;
    if (next === undefined) this.last = node;
    else next.previous = node;
  }

  shift(): N | undefined {
    const node = this.first;
    if (node === undefined) return undefined;
    const { next } = node;
    this.first = next;
    if (next === undefined) this.last = undefined;
    else next.previous = node.next = undefined;
    return node;
  }

  has(node: N): boolean {
    return node.previous !== undefined || this.first === node;
  }

  /** The node must be in the list. */
  remove(node: N): void {
    const { previous, next } = node;
    if (previous === undefined) this.first = next;
    else previous.next = next;
    if (next === undefined) this.last = previous;
    else next.previous = previous;
    node.previous = node.next = undefined;
  }

  toArray(): N[] {
    const nodes = [];
    for (let node = this.first; node; node = node.next) nodes.push(node);
    return nodes;
  }
}
