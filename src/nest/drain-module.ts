import { Server } from 'node:net';
import {
  Logger,
  type DynamicModule,
  type FactoryProvider,
  type ModuleMetadata,
  type NestInterceptor,
  type Type,
} from '@nestjs/common';
import { APP_INTERCEPTOR, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { takeUntil } from 'rxjs';
import { drainServer, type DrainServerOptions } from '../node/drain-server.js';
import { SHUTDOWN_OPTIONS, Shutdown, shutdownOptionsOf } from '../shutdown/shutdown.js';
import type { ShutdownOptions } from '../shutdown/shutdown.js';
import { checkKeys, checkType } from '../support/checks.js';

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
        { provide: Shutdown, inject: [OPTIONS], useFactory: shutdownOf },
        { provide: 'server', inject: [Shutdown, OPTIONS, HttpAdapterHost], useFactory: serverHook },
        { provide: APP_INTERCEPTOR, inject: [Shutdown], useFactory: endingEventStreams },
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

function shutdownOf(options: DrainModuleOptions): Shutdown {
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
      if (server instanceof Server) drainServer(server, shutdown, options.server);
    },
  };
}

/** An event stream never ends by itself, and its client reconnects. */
function endingEventStreams(shutdown: Shutdown): NestInterceptor {
  return {
    intercept: (context, next) =>
      Reflect.getMetadata(IS_SSE, context.getHandler())
        ? next.handle().pipe(takeUntil(shutdown.phase$('requests')))
        : next.handle(),
  };
}
