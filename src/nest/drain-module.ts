import type { ServerResponse } from 'node:http';
import { Server } from 'node:net';
import type { Readable } from 'node:stream';
import {
  Logger,
  type CanActivate,
  type DynamicModule,
  type FactoryProvider,
  type ModuleMetadata,
  type Type,
} from '@nestjs/common';
import { APP_GUARD, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { delayWhen, fromEvent, takeUntil } from 'rxjs';
import { IDLE_MS, drainServer, type DrainServerOptions } from '../node/drain-server.js';
import { SHUTDOWN_OPTIONS, Shutdown, shutdownOptionsOf } from '../shutdown/shutdown.js';
import type { ShutdownOptions } from '../shutdown/shutdown.js';
import { checkKeys, checkType, refuse } from '../support/checks.js';
import { endWebSockets } from './web-sockets.js';

/** The options of the application's `Shutdown`. The default `logger` is Nest's. */
export interface DrainModuleOptions extends ShutdownOptions {
  /** The options of `drainServer`, for the application's HTTP server. */
  server?: DrainServerOptions;
}

/** Makes the options from other providers, such as a `ConfigService`. */
export interface DrainModuleAsyncOptions {
  imports?: ModuleMetadata['imports'];
  inject?: FactoryProvider['inject'];
  useFactory: (...injected: never[]) => DrainModuleOptions | Promise<DrainModuleOptions>;
}

const OPTIONS = Symbol('DrainModuleOptions');
/** The metadata that `@Sse()` sets on a route's method. */
const IS_SSE = '__sse__';

/**
 * A global module that provides the application's `Shutdown`. When the application closes, it drains
 * the HTTP server and the pipelines before any `onModuleDestroy`. It touches no signal.
 *
 * @example
 * ```ts
 * @Module({ imports: [DrainModule.forRoot()] })
 * class AppModule {}
 * ```
 */
export class DrainModule {
  static forRoot(options: DrainModuleOptions = {}): DynamicModule {
    return DrainModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync(options: DrainModuleAsyncOptions): DynamicModule {
    checkKeys('forRootAsync', options, ['imports', 'inject', 'useFactory']);
    const { imports = [], inject = [], useFactory } = options;
    checkType('useFactory', useFactory, 'function');
    return {
      module: DrainModule,
      global: true,
      // Nest 10 destroys the farthest module first, and later versions the nearest.
      imports: [...imports, drainingAt(Farthest, Infinity), drainingAt(Nearest, -1)],
      providers: [
        { provide: OPTIONS, inject, useFactory },
        { provide: Shutdown, inject: [OPTIONS, ModulesContainer], useFactory: shutdownOf },
        { provide: 'server', inject: [Shutdown, OPTIONS, HttpAdapterHost], useFactory: serverHook },
        { provide: APP_GUARD, inject: [Shutdown], useFactory: endingEventStreams },
      ],
      exports: [Shutdown],
    };
  }
}

class Farthest {}
class Nearest {}

/** A module whose destruction is the drain, at a distance from the root that gives it its turn. */
function drainingAt(module: Type, distance: number): DynamicModule {
  const useFactory = (shutdown: Shutdown, modules: ModulesContainer): object => {
    for (const each of modules.values()) if (each.metatype === module) each.distance = distance;
    return {
      async onModuleDestroy(): Promise<void> {
        shutdown.request('the application closed');
        await shutdown.done;
      },
    };
  };
  const hook = { provide: 'drain', inject: [Shutdown, ModulesContainer], useFactory };
  return { module, providers: [hook] };
}

function shutdownOf(options: DrainModuleOptions, modules: ModulesContainer): Shutdown {
  const roots = [...modules.values()].filter(({ providers }) => providers.has(OPTIONS));
  refuse(roots.length > 1, 'Import DrainModule.forRoot() once, in the root module. It is global.');
  checkKeys('DrainModule', options, [...SHUTDOWN_OPTIONS, 'server']);
  const { logger = new Logger('Drain') } = options;
  return new Shutdown({ ...shutdownOptionsOf(options), logger });
}

/** Under `Test.createTestingModule`, the server is made after the providers. */
function serverHook(
  shutdown: Shutdown,
  options: DrainModuleOptions,
  host: HttpAdapterHost,
): object {
  return {
    onModuleInit(): void {
      const server: unknown = host.httpAdapter?.getHttpServer();
      if (!(server instanceof Server)) return;
      drainServer(server, shutdown, options.server);
      const { idleMs = IDLE_MS } = options.server ?? {};
      server.once('listening', () => endWebSockets(server, shutdown, idleMs));
    },
  };
}

/** What Nest pipes into the response of an `@Sse()` route. From Nest 11 it may hold back the head. */
type EventStream = Readable & { commitHeaders?(): void };

/**
 * An event stream never ends by itself, and its client reconnects. Under an interceptor, Nest would
 * answer 200 before an async handler could refuse, so this is a guard that lets everyone pass.
 */
function endingEventStreams(shutdown: Shutdown): CanActivate {
  function endAtStop(response: ServerResponse): void {
    fromEvent(response, 'pipe', (stream: EventStream) => stream)
      .pipe(
        delayWhen(() => shutdown.phase$('requests')),
        takeUntil(fromEvent(response, 'close')),
      )
      .subscribe((stream) => {
        stream.commitHeaders?.();
        stream.unpipe(response);
        response.end();
      });
  }
  return {
    canActivate(context): boolean {
      if (!Reflect.getMetadata(IS_SSE, context.getHandler())) return true;
      const reply = context.switchToHttp().getResponse<ServerResponse & { raw?: ServerResponse }>();
      endAtStop(reply.raw ?? reply);
      return true;
    },
  };
}
