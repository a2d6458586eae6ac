import { List, type ListNode } from '../support/list.js';

export interface Hook {
  name: string;
  run: (signal: AbortSignal) => unknown;
}

interface Node extends ListNode<Node> {
  hook: Hook;
}

/** Hooks that have not been called yet, in the order in which they were added. */
export class Hooks {
  private readonly nodes = new List<Node>();

  /** @returns Its remover. */
  add(hook: Hook): () => void {
    const node: Node = { hook, previous: undefined, next: undefined };
    this.nodes.push(node);
    return () => {
      if (this.nodes.has(node)) this.nodes.remove(node);
    };
  }

  takeFirst(): Hook | undefined {
    return this.nodes.shift()?.hook;
  }

  takeLast(): Hook | undefined {
    const { last } = this.nodes;
    if (last) this.nodes.remove(last);
    return last?.hook;
  }
}
